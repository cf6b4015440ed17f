"""Keeps a copy of a folder on another machine up to date, by the files that have changed."""

import contextlib
import os
from pathlib import Path

from substrates_rl._util import files

Changes = dict[str, bytes | None]  # By relative path, in the order to apply. None deletes.
_Versions = dict[str, tuple[int, int, int]]


class FolderWatcher:
    """Lists a folder's changes. `milestones` is a glob of the files that make it worth sending."""

    def __init__(self, folder: Path, milestones: str) -> None:
        self._folder, self._milestones = folder, milestones
        self._sent: _Versions = {}

    def has_new_milestone(self) -> bool:
        return any(
            Path(name).match(self._milestones) and self._sent.get(name) != version
            for name, version in self._versions().items()
        )

    def skip_changes(self) -> None:
        self._sent = self._versions()

    def take_changes(self) -> Changes:
        """Returns all that changed since the last call. The folder may be written to meanwhile."""
        while True:
            versions = self._versions()
            changed = [name for name in versions if versions[name] != self._sent.get(name)]
            # Milestones are read first and applied last, so that no copy of one is ahead of a log.
            changed.sort(key=lambda name: (Path(name).match(self._milestones), versions[name]))
            with contextlib.suppress(FileNotFoundError):  # A newer file has taken its place.
                contents = {name: (self._folder / name).read_bytes() for name in changed[::-1]}
                deleted, self._sent = self._sent.keys() - versions.keys(), versions
                return {name: contents[name] for name in changed} | dict.fromkeys(deleted)

    def _versions(self) -> _Versions:
        """Leaves out links, which lead nowhere on another machine, and locks and partial files."""
        while True:
            paths = [Path(here, name) for here, _, names in os.walk(self._folder) for name in names]
            with contextlib.suppress(FileNotFoundError):
                return {
                    str(path.relative_to(self._folder)): (s.st_mtime_ns, s.st_size, s.st_ino)
                    for path in paths
                    if path.is_file() and not path.is_symlink() and not path.name.startswith(".")
                    for s in [path.stat()]
                }


def apply_changes(changes: Changes, folder: Path) -> None:
    for name, contents in changes.items():
        if contents is None:
            (folder / name).unlink(missing_ok=True)
        else:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            files.write_atomically(folder / name, contents)
