"""A run's folder: locking it, and reading it back."""

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from substrates_rl._util.locks import locked
from substrates_rl.config.kept_copies import CONFIG_FILE, COPIES_FILE, SOURCES_FILE
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import fingerprints
from substrates_rl.runs.metrics_log import METRICS_FILE, read_metrics
from substrates_rl.runs.naming import BEST, ORIGIN, checkpoint_paths
from substrates_rl.runs.population import Population, load_population
from substrates_rl.runs.provenance import PROVENANCE_FILE, WEIGHTS_FILE
from substrates_rl.runs.replay_file import REPLAY_FILE

CURVE_FILE = "learning_curve.png"
_RECORDS = SOURCES_FILE, COPIES_FILE, PROVENANCE_FILE, WEIGHTS_FILE


@dataclasses.dataclass(frozen=True)
class Run:
    """What `train` returns. It is accepted wherever a path is."""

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
        user_files = fingerprints([self.config.substrate, dict(self.config.network)])
        return load_population(self.path, trust=user_files)


def run_files(folder: Path) -> list[Path]:
    """Returns the folder's checkpoints, metrics and config. Other files do not make it a run."""
    found = [*checkpoint_paths(folder), folder / METRICS_FILE, folder / CONFIG_FILE]
    return [path for path in found if path.exists()]


def refuse_existing_run(folder: Path) -> None:
    for path in run_files(folder):
        raise InputError(
            f"{folder} already holds a run's {path.name}. Add --resume to go on with it, "
            "or choose another --out."
        )
    for name in (*_RECORDS, BEST, ORIGIN, REPLAY_FILE, CURVE_FILE):
        if (folder / name).exists():
            raise InputError(f"a run would overwrite {folder / name}; choose another --out.")


@contextlib.contextmanager
def lock_folder(folder: Path) -> Iterator[None]:
    """Makes the folder and locks it against other runs, or warns if it cannot be locked."""
    with locked(folder, "run") as is_locked:
        if not is_locked:
            warnings.warn(
                f"the file system of {folder} does not support flock, so a second run with this "
                "--out would not be refused. Start only one, or use another file system.",
                stacklevel=1,
            )
        yield
