"""Melting Pot's levels and configs, fetched once into the cache.

`dm-meltingpot` cannot be a dependency: it installs TensorFlow and JAX, and downloads the bots while
it builds. Its small source archive holds all that the substrates need.
"""

import contextlib
import functools
import hashlib
import os
import shutil
import sys
from pathlib import Path

from substrates_rl._util import archives, files
from substrates_rl._util.origins import local_path
from substrates_rl.errors import InputError, RunError

VERSION = "2.4.1"
REQUIREMENT = f"dm-meltingpot=={VERSION}"
ARCHIVE_SHA256 = "572e3512b089ced24e3e4fe17857d54029d5937d3d8c0c0b5e32229d02f609f7"
TREE_SHA256 = "725ceef129a3a60c30d9b945c9320dcfc637d817fc7cff921e82cf2f7b3e4280"
OFFLINE_STEPS = (
    "run `substrates-rl fetch content` on a machine that is online, copy the folder that it "
    "prints, and run `substrates-rl fetch content --from FOLDER` here"
)


def content_root() -> Path:
    """Returns the folder that holds `meltingpot/`: SUBSTRATES_RL_CONTENT, or the cache's copy."""
    return content_at_hand() or fetch_content()


def content_at_hand() -> Path | None:
    """As `content_root`, but returns None instead of fetching."""
    if folder := os.environ.get("SUBSTRATES_RL_CONTENT"):
        return _find_tree(local_path(folder, "SUBSTRATES_RL_CONTENT"), "SUBSTRATES_RL_CONTENT")
    return _cache_entry() if _is_tree(_cache_entry()) else None


def fetch_content(source: Path | None = None) -> Path:
    """Puts the content in the cache.

    Args:
        source: The source archive, a folder that holds it, or its unpacked tree. By default the
            archive is downloaded with the user's pip settings. None of its code runs.

    Returns:
        The folder in the cache that holds `meltingpot/`.

    Raises:
        InputError: If `source` is not this release, or the cache is not writable.
        RunError: If the download fails.
    """
    entry = _cache_entry()
    if source is None and _is_tree(entry):
        return entry
    with files.cache_workspace(entry) as scratch:
        if source is None and _is_tree(entry):  # Another process came first.
            return entry
        tree = _checked_copy(source or _download(scratch), scratch / "unpacked")
        _move_into_place(tree, entry)
    return entry


def tree_sha256(root: Path) -> str:
    """A hash of the Python and Lua files of a source tree."""
    digest = hashlib.sha256()
    paths = (path for path in (root / "meltingpot").rglob("*") if path.suffix in {".py", ".lua"})
    for name in sorted(path.relative_to(root).as_posix() for path in paths):
        digest.update(f"{name} {files.sha256(root / name)}\n".encode())
    return digest.hexdigest()


@functools.cache
def is_unmodified(root: Path) -> bool:
    return tree_sha256(root) == TREE_SHA256


def _cache_entry() -> Path:
    return files.cache_folder() / f"meltingpot-{VERSION}"


def _move_into_place(tree: Path, entry: Path) -> None:
    """Never deletes a sound entry, which a process that holds no lock may just have put there."""
    if entry.exists() and tree_sha256(entry) != TREE_SHA256:
        shutil.rmtree(entry, ignore_errors=True)
    try:
        tree.rename(entry)
    except OSError:
        if tree_sha256(entry) != TREE_SHA256:
            raise


def _is_tree(folder: Path) -> bool:
    with contextlib.suppress(PermissionError):  # HOME may be another user's, in a container.
        return (folder / "meltingpot/lua/modules/api_factory.lua").is_file()
    return False


def _find_tree(folder: Path, origin: str) -> Path:
    folder = folder.absolute()
    for candidate in (folder, folder.parent, *sorted(folder.glob("*"))):
        if _is_tree(candidate) and (candidate != folder.parent or folder.name == "meltingpot"):
            return candidate
    raise InputError(
        f"{origin} names {folder}, which is not a Melting Pot source tree: "
        "it must hold meltingpot/configs and meltingpot/lua."
    )


def _checked_copy(source: Path, folder: Path) -> Path:
    if not source.exists():
        raise InputError(f"{source} does not exist. To get the content, {OFFLINE_STEPS}.")
    if source.is_dir() and (packed := sorted(source.glob(f"dm?meltingpot-{VERSION}.tar.gz"))):
        source = packed[0]
    if source.is_dir():
        tree = _find_tree(source, "--from")
        if tree_sha256(tree) != TREE_SHA256:
            raise InputError(
                f"{tree} differs from Melting Pot {VERSION}. To use it as it is, "
                "point SUBSTRATES_RL_CONTENT at it."
            )
        skipped = shutil.ignore_patterns("assets", "__pycache__")
        shutil.copytree(tree / "meltingpot", folder / "meltingpot", ignore=skipped)
        return folder
    if (found := files.sha256(source)) != ARCHIVE_SHA256:
        raise InputError(
            f"{source} is not the source archive of {REQUIREMENT}: its sha256 is {found}, "
            f"not {ARCHIVE_SHA256}. To get the content, {OFFLINE_STEPS}."
        )
    archives.unpack(source, folder)
    return _find_tree(folder, "the archive")


def _download(folder: Path) -> Path:
    from substrates_rl._util.package_index import download_source  # unearth is slow to import.

    print(f"Fetching the Melting Pot {VERSION} substrates (400 kB, once)...", file=sys.stderr)
    try:
        return download_source(REQUIREMENT, ARCHIVE_SHA256, folder)
    except RunError as error:
        raise RunError(
            f"could not fetch {REQUIREMENT} ({error}). Check pip's settings, or add "
            f"dm_meltingpot-{VERSION}.tar.gz to your wheelhouse. If this machine is offline, "
            f"{OFFLINE_STEPS}."
        ) from None
