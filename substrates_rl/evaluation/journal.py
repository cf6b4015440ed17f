"""Keeps finished episodes on disk, so that a command that plays many can resume."""

import contextlib
import hashlib
import json
import secrets
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl._util.locks import locked
from substrates_rl._util.wording import counted
from substrates_rl.errors import InputError
from substrates_rl.players.match import EpisodeRecord
from substrates_rl.runs.migrations.results import migrated_journal_line

JOURNAL_FILE = "journal.jsonl"
_UNIDENTIFIED = "unidentified-"
Key = tuple[str, str]  # Of a population and of a scenario.


def content_key(*parts: Any) -> str:
    """Joins parts that are plain data. With one that is None, the key never matches again."""
    if any(part is None or str(part).startswith(_UNIDENTIFIED) for part in parts):
        return _UNIDENTIFIED + secrets.token_hex(8)
    return plain_key(*parts)


def plain_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def refuse_unidentified(keys: Collection[Any], folder: Path) -> None:
    if any(str(key).startswith(_UNIDENTIFIED) for key in keys):
        raise InputError(
            f"cannot resume {folder}: a policy or a measure holds state that cannot be read, so "
            "nothing shows that it is the one that played. Start anew with another --out. To make "
            "it resumable, give it a __getstate__ that returns its weights or their path."
        )


class Journal:
    """Finished episodes by population, scenario and seed. With no file, it is only in memory."""

    def __init__(
        self, protocol: Mapping[str, Any] | None = None, file: files.Appender | None = None
    ) -> None:
        self._protocol, self._file = protocol or {}, file
        self._episodes: dict[tuple[str, str, int], EpisodeRecord] = {}

    def __len__(self) -> int:
        return len(self._episodes)

    def recall(self, key: Key, seeds: Sequence[int]) -> list[EpisodeRecord]:
        """Returns these episodes if all of them have been played, and otherwise none."""
        found = [self._episodes.get((*key, seed)) for seed in seeds]
        return [] if None in found else list(filter(None, found))

    def add(self, key: Key, episodes: Sequence[EpisodeRecord]) -> None:
        line = {**self._protocol, "population": key[0], "scenario": key[1]}
        line["episodes"] = [episode._asdict() for episode in episodes]
        if self._file:
            self._file.write(f"{json.dumps(line)}\n".encode())
        self.restore(line)

    def restore(self, line: Mapping[str, Any]) -> None:
        for fields in line["episodes"]:
            key = line["population"], line["scenario"], fields["seed"]
            self._episodes[key] = EpisodeRecord(**fields)


def refuse_existing(folder: Path, names: Sequence[str]) -> None:
    """The last of `names` marks a finished result, so it is the one to report."""
    for name in reversed(names):
        if (folder / name).exists():
            raise InputError(f"{folder} already holds {name}; choose another --out.")


def _commands_lines(folder: Path, command: str) -> list[dict[str, Any]]:
    """Returns what one command has added to a folder's journal."""
    path = folder / JOURNAL_FILE
    lines = files.json_lines(path)
    is_ours = all(isinstance(line, dict) and "episodes" in line for line in lines)
    if not is_ours or (path.exists() and not lines and path.read_bytes()[:1] not in b"{"):
        raise InputError(f"{folder} already holds another {JOURNAL_FILE}; choose another --out.")
    return [line for line in lines if line.get("command", "evaluate") == command]


@contextlib.contextmanager
def open_journal(
    folder: Path | None,
    resume: bool,
    protocol: Mapping[str, Any],
    populations: Collection[str],
    outputs: Sequence[str],
    earlier_keys: Mapping[str, str] | None = None,
) -> Iterator[Journal]:
    """Locks a result's folder, and reads the episodes that it holds.

    Args:
        folder: Where the result is saved. With None, nothing is written.
        resume: Allows a folder that holds episodes.
        protocol: The `command`, and the settings that stored episodes must have been played with.
        populations: The keys of the populations. Stored episodes must be theirs.
        outputs: The files that the command will write, which must not be anyone else's.
        earlier_keys: Maps the keys that release 0.2.0 gave the populations to those of today.
    """
    if folder is None:
        if resume:
            raise InputError("resume needs `out`, the folder of the result to go on with.")
        yield Journal()
        return
    with locked(folder):
        lines = _commands_lines(folder, protocol["command"])
        if not (resume and lines):
            refuse_existing(folder, outputs)
        if lines and not resume:
            raise InputError(
                f"{folder} holds an unfinished evaluation. Add --resume to go on with it, or "
                "choose another --out."
            )
        if lines:
            refuse_unidentified([*populations, *protocol.get("measures", ())], folder)
        lines = [migrated_journal_line(line, earlier_keys or {}) for line in lines]
        for line in lines:
            _check_line(line, protocol, populations, folder)
        with _appending(folder / JOURNAL_FILE) as file:
            journal = Journal(protocol, file)
            for line in lines:
                journal.restore(line)
            try:
                yield journal
            except KeyboardInterrupt:
                raise interrupted(len(journal), folder) from None


def interrupted(episodes: int, folder: Path) -> KeyboardInterrupt:
    return KeyboardInterrupt(
        f"saved {counted(episodes, 'episode')}; to continue, repeat the command with "
        f"--resume --out {shlex.quote(str(folder))}"
    )


@contextlib.contextmanager
def _appending(path: Path) -> Iterator[files.Appender]:
    is_cut_short = path.exists() and path.read_bytes()[-1:] not in b"\n"
    with contextlib.closing(files.Appender(path)) as file:
        file.write(b"\n" * is_cut_short)
        try:
            yield file
        finally:
            if not path.stat().st_size:
                path.unlink()


def _check_line(
    line: Mapping[str, Any], protocol: Mapping[str, Any], populations: Collection[str], folder: Path
) -> None:
    fix = "or start anew with another --out."
    for key, value in protocol.items():
        if line.get(key) != value:
            raise InputError(
                f"cannot resume with {key} = {value}: {folder} was played with {line.get(key)}. "
                f"Leave it as it was, {fix}"
            )
    if line["population"] not in populations:
        raise InputError(
            f"cannot resume: {folder} has episodes of another population, or of this one before "
            f"it changed. Name the same file or checkpoint (RUN@STEP), {fix}"
        )
