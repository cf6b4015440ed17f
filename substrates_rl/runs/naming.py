"""Finds the checkpoints that a name stands for, without reading them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from substrates_rl.errors import InputError
from substrates_rl.plugins.references import RUN_PREFIX
from substrates_rl.runs.zoo import is_whole_zoo, is_zoo_agent

FOLDER, SNAPSHOTS, BEST = "checkpoints", "snapshots", "best.pt"
CO_PLAYERS, ORIGIN = "co_players", "origin.pt"
_ALL = "@all"


def checkpoint_paths(run: Path) -> list[Path]:
    """Returns a run's checkpoint files, oldest first."""
    return sorted((run / FOLDER).glob("step-*.pt"))


def pinned_path(run: Path, weights_sha256: str) -> Path:
    """Returns where a run keeps its copy of a co-player."""
    return run / CO_PLAYERS / f"{weights_sha256[:16]}.pt"


def step_of(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


def every_snapshot(entries: Iterable[Any]) -> list[Any]:
    """Replaces each `RUN@all` with `RUN@STEP` for its snapshots and its newest checkpoint."""
    return [own for entry in entries for own in _snapshots(entry)]


def runs_below(folder: Path) -> list[Path]:
    """Returns the runs in a folder, at any depth. A run's own folder gives just that run."""
    runs = []
    for here, below, _ in os.walk(folder, followlinks=True):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if checkpoint_paths(Path(here)):
            below.clear()
            runs.append(Path(here))
    return list({run.resolve(): run for run in runs}.values())


def means_whole_zoo(entry: Any) -> bool:
    """Whether `entry` is `zoo`, and the user has no folder of runs with that name."""
    return is_whole_zoo(entry) and not runs_below(Path(entry))


def _snapshots(entry: Any) -> list[Any]:
    text = os.fspath(entry) if isinstance(entry, str | os.PathLike) else ""
    is_all = text.lower().endswith(_ALL) and not is_zoo_agent(text)
    if not is_all or Path(text.removeprefix(RUN_PREFIX)).exists():
        return [entry]
    name = text[: -len(_ALL)]
    run = Path(name.removeprefix(RUN_PREFIX).strip()).expanduser()
    if not (snapshots := list((run / SNAPSHOTS).glob("step-*.pt"))):
        if not checkpoint_paths(run):
            raise InputError(f"there is no run at {run}.")
        raise InputError(f"{run} has no snapshots for {_ALL}; train with --snapshot-steps N.")
    steps = set(map(step_of, [*snapshots, *checkpoint_paths(run)[-1:]]))
    return [f"{name}@{step}" for step in sorted(steps)]
