"""A run's folder: claiming it, and reading it back."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import fingerprints
from substrates_rl.runs import checkpoint
from substrates_rl.runs.metrics_log import METRICS_FILE, read_metrics
from substrates_rl.runs.population import Population, load_population

CONFIG_FILE = "config.toml"


@dataclasses.dataclass(frozen=True)
class Run:
    """What `train` returns. It can stand wherever a path can."""

    path: Path
    config: Config

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def metrics(self) -> list[dict[str, Any]]:
        return read_metrics(self.path)

    @property
    def privileged(self) -> bool:
        return self.config.observation.privileged

    @property
    def population(self) -> Population:
        """The newest checkpoint's agents. The files that this run's config named are trusted."""
        own_files = fingerprints([self.config.substrate, dict(self.config.network)])
        return load_population(self.path, trust=own_files)


def run_files(folder: Path) -> list[Path]:
    """Returns the files that show a run in the folder. A scheduler's log, for one, does not."""
    found = [*checkpoint.checkpoint_paths(folder), folder / METRICS_FILE, folder / CONFIG_FILE]
    return [path for path in found if path.exists()]


def refuse_existing_run(folder: Path) -> None:
    for path in run_files(folder):
        raise InputError(
            f"{folder} already holds a run's {path.name}. Add --resume to go on with it, "
            "or choose another --out."
        )


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Makes the folder, and keeps other runs out of it."""
    lock = filelock.FileLock(folder / ".lock")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(timeout=1)  # A killed run's forked workers hold it for a moment.
    except filelock.Timeout:
        raise InputError(f"another run is writing to {folder}; choose another --out.") from None
    except OSError as error:
        raise InputError(
            f"cannot write to {folder}: {error.strerror}. Choose another --out."
        ) from error
    try:
        yield
    finally:
        lock.release()
