"""The `strangers` scenarios, whose background is other runs' agents."""

import contextlib
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scenarios.spec import Scenario
from substrates_rl.errors import InputError
from substrates_rl.players.sources import is_trained, load_players, named_populations
from substrates_rl.plugins.references import RUN_PREFIX
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.naming import BEST, checkpoint_paths
from substrates_rl.runs.zoo import SUFFIX

# Each one's built-in scenario with the same seats, and its description.
STRANGERS_SCENARIOS = {
    "strangers_majority": ("focal_majority", "focal agents are visited by other runs' agents"),
    "strangers_minority": ("focal_minority", "focal agents visit other runs' agents"),
}


def beside_strangers(name: str, built_in: Scenario, entries: Sequence[Any]) -> Scenario:
    if not entries:
        raise InputError(
            f"{name} needs other runs on {built_in.substrate}, and none was found. Evaluate "
            "several together, keep them in one folder, or name them with --strangers RUN ... "
            "(in a config or a sweep, strangers = [...])."
        )
    background, description = (
        dict.fromkeys(built_in.roles, tuple(entries)),
        STRANGERS_SCENARIOS[name][1],
    )
    return dataclasses.replace(built_in, name=name, background=background, description=description)


def load_strangers(named: Any, trust: Trust, substrate: str | None = None) -> list[Any]:
    """Loads the runs that a user names: runs, checkpoints, folders of runs, RUN@all or the zoo."""
    entries = named_populations(named, substrate) if named else []
    strangers = [load_players(own, trust) for own in entries]
    for stranger in strangers:
        if not is_trained(stranger):
            raise InputError(f"strangers must be runs, unlike {stranger}.")
        if stranger.trained_with_bots:
            raise InputError(
                f"{stranger.path} was trained beside official bots, so it cannot be a stranger."
            )
    return strangers


def as_entries(strangers: Sequence[Any]) -> list[str]:
    return [RUN_PREFIX + os.fspath(own.checkpoint_path) for own in strangers]


def strangers_of(
    source: Any, named: Sequence[Any], evaluated: Sequence[Any], trust: Trust
) -> list[str]:
    """Returns a population's strangers, as background entries.

    They are the `named` ones, or else the others that are `evaluated`, or else the runs beside its
    folder. Its own run never counts. Those of other substrates count only if no others are named.
    """
    home = _run_folder(source) if is_trained(source) else None
    substrate = getattr(source, "substrate", None)

    def others(candidates: Sequence[Any]) -> list[Any]:
        runs = [own for own in candidates if is_trained(own) and not own.trained_with_bots]
        return [
            own
            for own in runs
            if not home or (_run_folder(own) != home and own.sha256() != source.sha256())
        ]

    def alike(candidates: Sequence[Any]) -> list[Any]:
        return [own for own in others(candidates) if substrate in (None, own.substrate)]

    if named:
        return as_entries(alike(named) or others(named))
    return as_entries(alike(evaluated) or alike(_neighbours(home, trust) if home else []))


def _run_folder(population: Any) -> Path:
    path = population.checkpoint_path.resolve()
    if path.suffix == SUFFIX:  # It stands alone.
        return path
    return path.parent if path.name == BEST else path.parent.parent


def _neighbours(run: Path, trust: Trust) -> list[Any]:
    found = []
    for folder in filter(checkpoint_paths, sorted(run.parent.iterdir())):
        with contextlib.suppress(InputError):  # Such as one that needs a file that is not trusted.
            found.append(load_players(folder, trust))
    return found
