"""What a user may give as a population, and what that is once it is loaded."""

import os
import sys
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, Union

from scenarios.spec import NOOP, RANDOM
from substrates_rl.errors import InputError
from substrates_rl.players.foreign import PolicyFile, PolicyPopulation
from substrates_rl.players.policy import Policy
from substrates_rl.plugins.references import absolute_reference, is_reference
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.naming import expanded

if TYPE_CHECKING:
    from typing_extensions import TypeIs

    from substrates_rl.runs.population import Population  # It imports torch.

# What `load_players` gives. It can be sent to a worker.
LoadedPopulation = Union[Literal["random", "noop"], PolicyFile, PolicyPopulation, "Population"]
PopulationLike = str | os.PathLike[str] | Policy | Mapping[str, Policy] | LoadedPopulation
Populations = PopulationLike | Sequence[PopulationLike]  # A path may also name several.


def load_players(given: PopulationLike, trust: Trust = ()) -> LoadedPopulation:
    """Loads one population. A policy's file is not run until its substrate is known."""
    if reference := _run_reference(given):
        from substrates_rl.runs.population import load_population

        return load_population(reference, trust)
    if isinstance(given, str):
        if is_reference(given):
            return PolicyFile(absolute_reference(given))
        return RANDOM if given == RANDOM else NOOP
    if isinstance(given, os.PathLike):
        return given.population  # type: ignore[attr-defined]
    if isinstance(given, PolicyFile | PolicyPopulation) or is_trained(given):
        return given
    if isinstance(given, Policy):
        return PolicyPopulation({type(given).__name__: given})
    if isinstance(given, Mapping):
        return PolicyPopulation(given)
    raise InputError(
        f"a {type(given).__name__} is no population. Give a run, 'random', or objects "
        "with initial_state(), step(timestep, state) and close(), alone or in a dict by name."
    )


def load_populations(
    given: Populations, trust: Trust, substrate: str | None = None
) -> list[LoadedPopulation]:
    """Loads one population or a list, with all that a folder, RUN@all or `zoo` stands for."""
    found: list[PopulationLike] = []
    for entry in as_list(given):
        reference = _run_reference(entry)
        found += expanded(reference, substrate) if reference else [entry]
    if not found:
        raise InputError("name at least one population.")
    return [load_players(entry, trust) for entry in found]


def as_list(given: Populations) -> list[PopulationLike]:
    return list(given) if isinstance(given, Sequence) and not isinstance(given, str) else [given]


def is_trained(population: object) -> "TypeIs[Population]":
    """Returns whether it is a run's `Population`, without importing torch."""
    module = sys.modules.get("substrates_rl.runs.population")
    return module is not None and isinstance(population, module.Population)


def substrate_of(population: LoadedPopulation) -> str | None:
    """Returns the substrate that a population plays by default, if it has one."""
    return None if isinstance(population, str) else population.substrate


def _run_reference(given: PopulationLike) -> RunReference | None:
    """Parses what names stored agents. A `Run` loads its own, as it knows which files to trust."""
    if isinstance(given, str):
        names_others = given in (RANDOM, NOOP) or is_reference(given)
        return None if names_others else RunReference.parse(given)
    if isinstance(given, os.PathLike) and not hasattr(type(given), "population"):
        return RunReference.parse(given)
    return None
