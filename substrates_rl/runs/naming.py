"""Finds the checkpoints that a name stands for, without reading them."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from substrates_rl.errors import InputError
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.zoo import ZOO_PREFIX, zoo_substrates

FOLDER, SNAPSHOTS, BEST = "checkpoints", "snapshots", "best.pt"
CO_PLAYERS, ORIGIN = "co_players", "origin.pt"
_ALL = "all"
Entry = TypeVar("Entry")


def checkpoint_paths(run: Path) -> list[Path]:
    """Returns a run's checkpoint files, oldest first."""
    return sorted((run / FOLDER).glob("step-*.pt"))


def pinned_path(run: Path, weights_sha256: str) -> Path:
    """Returns where a run keeps its copy of a co-player."""
    return run / CO_PLAYERS / f"{weights_sha256[:16]}.pt"


def step_of(path: Path) -> int:
    return int(path.stem.removeprefix("step-"))


def run_of(checkpoint: Path) -> Path:
    """Returns the folder of the run that a checkpoint file belongs to."""
    return checkpoint.parent if checkpoint.name == BEST else checkpoint.parent.parent


def runs_below(folder: Path) -> list[Path]:
    """Returns the runs in a folder, at any depth. A run's own folder gives just that run."""
    runs = []
    for here, below, _ in os.walk(folder, followlinks=True):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if checkpoint_paths(Path(here)):
            below.clear()
            runs.append(Path(here))
    return list({run.resolve(): run for run in runs}.values())


def means_whole_zoo(reference: RunReference) -> bool:
    """Whether it is `zoo`, and the user has no folder of runs with that name."""
    return reference.is_whole_zoo and not runs_below(reference.path)


def expanded(reference: RunReference, substrate: str | None = None) -> list[RunReference]:
    """Expands RUN@all, a folder of runs, and `zoo`: its agents for `substrate`, or for all."""
    if reference.step == _ALL:
        return _snapshots(reference)
    if means_whole_zoo(reference):
        names = [substrate] if substrate else zoo_substrates()
        return [RunReference.parse(ZOO_PREFIX + name) for name in names]
    return list(map(RunReference.parse, runs_below(Path(reference)))) or [reference]


def every_snapshot(entries: Iterable[Entry]) -> list[Entry | str]:
    """Expands each RUN@all among a background's entries, and leaves the others as they are."""
    found: list[Entry | str] = []
    for entry in entries:
        reference = RunReference.parse(entry) if isinstance(entry, str | os.PathLike) else None
        if reference and reference.step == _ALL:
            found += map(str, _snapshots(reference))
        else:
            found.append(entry)
    return found


def _snapshots(reference: RunReference) -> list[RunReference]:
    """Returns RUN@STEP for the snapshots and the newest checkpoint of RUN@all."""
    run = reference.path
    if not (snapshots := list((run / SNAPSHOTS).glob("step-*.pt"))):
        if not checkpoint_paths(run):
            raise InputError(f"there is no run at {run}.")
        raise InputError(f"{run} has no snapshots for @{_ALL}; train with --snapshot-steps N.")
    steps = set(map(step_of, [*snapshots, *checkpoint_paths(run)[-1:]]))
    return list(map(reference.at, sorted(steps)))
