"""Keeps an evaluation's finished episodes on disk, so that it can resume."""

import contextlib
import hashlib
import json
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl._util.locks import lock_if_supported
from substrates_rl._util.wording import counted
from substrates_rl.errors import InputError
from substrates_rl.players.match import EpisodeRecord

JOURNAL_FILE, SCORES_FILE = "journal.jsonl", "scores.json"


def content_key(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


class Journal:
    """Finished episodes by population, scenario and seed. With no file, it is only in memory."""

    def __init__(self, protocol: Mapping[str, Any], file: files.Appender | None = None) -> None:
        self._protocol, self._file = protocol, file
        self._episodes: dict[tuple[str, str, int], EpisodeRecord] = {}

    def __len__(self) -> int:
        return len(self._episodes)

    def recall(self, population: str, scenario: str, seeds: Sequence[int]) -> list[EpisodeRecord]:
        """Returns these episodes if all of them have been played, and otherwise none."""
        keys = [(population, scenario, seed) for seed in seeds]
        return (
            [self._episodes[key] for key in keys] if all(k in self._episodes for k in keys) else []
        )

    def add(self, population: str, scenario: str, episodes: Sequence[EpisodeRecord]) -> None:
        line = {**self._protocol, "population": population, "scenario": scenario}
        line["episodes"] = [episode._asdict() for episode in episodes]
        if self._file:
            self._file.write(f"{json.dumps(line)}\n".encode())
        self.restore(line)

    def restore(self, line: Mapping[str, Any]) -> None:
        for fields in line["episodes"]:
            key = line["population"], line["scenario"], fields["seed"]
            self._episodes[key] = EpisodeRecord(**fields)


@contextlib.contextmanager
def open_journal(
    folder: Path | None, resume: bool, protocol: Mapping[str, Any], populations: Collection[str]
) -> Iterator[Journal]:
    """Locks an evaluation's folder, and reads the episodes that it holds.

    Args:
        folder: Where the evaluation is saved. With None, nothing is written.
        resume: Allows a folder that holds episodes.
        protocol: The settings that the stored episodes must have been played with.
        populations: The keys of the populations. Stored episodes must be theirs.
    """
    if folder is None:
        yield Journal(protocol)
        return
    path = folder / JOURNAL_FILE
    files.make_folder(folder)
    with contextlib.ExitStack() as stack:
        try:  # A killed evaluation's forked workers hold the lock for a moment.
            stack.enter_context(lock_if_supported(folder / ".lock", timeout=3))
        except TimeoutError:
            raise InputError(
                f"another process is writing to {folder}; choose another --out."
            ) from None
        stored = path.read_bytes() if path.exists() else b""
        lines = _whole_lines(stored)
        if (folder / SCORES_FILE).exists() and not (resume and lines):
            raise InputError(f"{folder} already holds {SCORES_FILE}; choose another --out.")
        if lines and not resume:
            raise InputError(
                f"{folder} holds an unfinished evaluation. Add --resume to go on with it, or "
                "choose another --out."
            )
        for line in lines:
            _check_line(line, protocol, populations, folder)
        file = stack.enter_context(contextlib.closing(files.Appender(path)))
        if stored and not stored.endswith(b"\n"):
            file.write(b"\n")
        journal = Journal(protocol, file)
        for line in lines:
            journal.restore(line)
        try:
            yield journal
        except KeyboardInterrupt:
            raise KeyboardInterrupt(
                f"saved {counted(len(journal), 'episode')}; to continue, repeat the command with "
                f"--resume --out {shlex.quote(str(folder))}"
            ) from None
        finally:
            if not path.stat().st_size:
                path.unlink()


def _whole_lines(stored: bytes) -> list[dict[str, Any]]:
    lines = []
    for text in stored.splitlines():
        with contextlib.suppress(ValueError):  # A crash may have cut it short.
            lines.append(json.loads(text))
    return lines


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
