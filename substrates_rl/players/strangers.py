"""The `strangers` scenarios, whose background is other runs' agents."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from scenarios.spec import Scenario
from substrates_rl.errors import InputError
from substrates_rl.players.foreign import PolicyFile
from substrates_rl.players.populations import (
    LoadedPopulation,
    PopulationLike,
    Populations,
    is_trained,
    load_players,
    load_populations,
    substrate_of,
)
from substrates_rl.plugins.run_reference import RUN_PREFIX
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.naming import checkpoint_paths, run_of
from substrates_rl.zoo import SUFFIX

if TYPE_CHECKING:
    from substrates_rl.runs.population import Population  # It imports torch.

# Each one's built-in scenario with the same seats, and its description.
STRANGERS_SCENARIOS = {
    "strangers_majority": ("focal_majority", "focal agents are visited by other runs' agents"),
    "strangers_minority": ("focal_minority", "focal agents visit other runs' agents"),
}


def beside_strangers(name: str, built_in: Scenario, entries: Sequence[PopulationLike]) -> Scenario:
    if not entries:
        raise InputError(
            f"{name} needs other runs on {built_in.substrate}, and none was found. Evaluate "
            "several together, keep them in one folder, or name them with --strangers RUN ... "
            "(in a config or a sweep, strangers = [...])."
        )
    background = dict.fromkeys(built_in.roles, tuple(entries))
    _, description = STRANGERS_SCENARIOS[name]
    return dataclasses.replace(built_in, name=name, background=background, description=description)


def load_strangers(
    named: Populations, trust: Trust, substrate: str | None = None
) -> list["Population"]:
    """Loads the runs that a user names: runs, checkpoints, folders of runs, RUN@all or the zoo."""
    strangers = []
    for stranger in load_populations(named, trust, substrate) if named else ():
        if not is_trained(stranger):
            name = stranger.reference if isinstance(stranger, PolicyFile) else stranger
            raise InputError(f"strangers must be runs, unlike {name}.")
        if stranger.trained_with_bots:
            raise InputError(
                f"{stranger.path} was trained beside official bots, so it cannot be a stranger."
            )
        strangers.append(stranger)
    return strangers


def as_entries(strangers: Sequence["Population"]) -> list[str]:
    return [f"{RUN_PREFIX}{stranger.checkpoint_path}" for stranger in strangers]


def strangers_of(
    source: LoadedPopulation,
    named: Sequence["Population"],
    evaluated: Sequence[LoadedPopulation],
    trust: Trust,
) -> list[str]:
    """Returns a population's strangers, as background entries.

    They are the `named` ones, or else the others that are `evaluated`, or else the runs beside its
    folder. Its own run never counts. Those of other substrates count only if no others are named.
    """

    def others(candidates: Sequence[LoadedPopulation]) -> list["Population"]:
        runs = [run for run in candidates if is_trained(run) and not run.trained_with_bots]
        return [run for run in runs if not _is_same_run(run, source)]

    def alike(candidates: Sequence[LoadedPopulation]) -> list["Population"]:
        return [run for run in others(candidates) if substrate_of(source) in (None, run.substrate)]

    if named:
        return as_entries(alike(named) or others(named))
    return as_entries(alike(evaluated) or alike(_neighbours(source, trust)))


def _is_same_run(run: "Population", other: LoadedPopulation) -> bool:
    if not is_trained(other):
        return False
    return _run_folder(run) == _run_folder(other) or run.sha256() == other.sha256()


def _run_folder(population: "Population") -> Path:
    path = population.checkpoint_path.resolve()
    return path if path.suffix == SUFFIX else run_of(path)  # A zoo agent stands alone.


def _neighbours(source: LoadedPopulation, trust: Trust) -> list[LoadedPopulation]:
    found = []
    folders = sorted(_run_folder(source).parent.iterdir()) if is_trained(source) else []
    for folder in filter(checkpoint_paths, folders):
        with contextlib.suppress(InputError):  # Such as one that needs a file that is not trusted.
            found.append(load_players(folder, trust))
    return found
