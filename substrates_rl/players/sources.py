"""Converts each kind of population (a run, policies, "random") to a `PlayerSource`."""

import dataclasses
import importlib.util
import inspect
import itertools
import os
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from scenarios.spec import NOOP, RANDOM
from substrates_rl import plugins
from substrates_rl._util.global_streams import GlobalStreams
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine import upstream
from substrates_rl.engine.content import content_root
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.episode import Team
from substrates_rl.players.policy import Policy
from substrates_rl.players.policy_team import BlindTeam, PolicyTeam
from substrates_rl.plugins.importing import Redirect
from substrates_rl.plugins.objects import has_no_file
from substrates_rl.plugins.references import RUN_PREFIX
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.marks import Marks
from substrates_rl.runs.naming import every_snapshot, means_whole_zoo, runs_below
from substrates_rl.runs.zoo import ZOO_PREFIX, zoo_substrates


@dataclasses.dataclass(frozen=True)
class PolicyPopulation:
    """A population of policies trained elsewhere, with their roles and observations.

    Attributes:
        policies: The policies, by name.
        roles: The role or roles that each policy can fill, by name. None lets each fill any role.
        observation: An `AdapterSpec` or its fields. None selects what official scenarios show.
        substrate: The only substrate that they can play, and the default for scenarios. None
            allows any.
    """

    policies: Mapping[str, Policy]
    roles: Mapping[str, str | Collection[str]] | None = None
    observation: AdapterSpec | Mapping[str, Any] | None = None
    substrate: str | None = None


@dataclasses.dataclass(frozen=True)
class PlayerSource:
    label: str
    names_by_role: dict[str, list[str]]
    team: Team
    adapter: Adapter | None = None  # None if it observes nothing.
    privileged: bool = False
    agent_steps: int | None = None
    trained_with_bots: bool = False
    privileged_in_training: tuple[str, ...] = ()  # Seen by a reward or a head, never by the policy.


def load_players(source: Any, trust: Trust = ()) -> Any:
    """Loads a run, or wraps policies. The result can be sent to a worker, for `player_source`."""
    if isinstance(source, str) and (source in (RANDOM, NOOP) or plugins.is_reference(source)):
        return plugins.absolute_reference(source) if plugins.is_reference(source) else source
    if isinstance(source, str | os.PathLike):
        from substrates_rl.runs.population import load_population

        if isinstance(source, str):
            source = source.removeprefix(RUN_PREFIX)
        return getattr(source, "population", None) or load_population(source, trust)
    if isinstance(source, Policy):
        return PolicyPopulation({type(source).__name__: source})
    if isinstance(source, Mapping):
        return PolicyPopulation(source)
    return source


def player_source(
    source: Any, substrate: Substrate, prefix: str = "", file: str | None = None
) -> PlayerSource:
    """Builds the players for a result of `load_players`. `prefix` keeps their names unique."""
    if isinstance(source, str) and source in (RANDOM, NOOP):
        everywhere = {role: [source] for role in substrate.valid_roles}
        return PlayerSource(source, everywhere, BlindTeam(len(substrate.action_set)))
    if isinstance(source, str):
        made = player_source(_call_factory(source, substrate), substrate, prefix, source)
        return dataclasses.replace(made, label=source)
    if not isinstance(source, PolicyPopulation):
        return _run_source(source, substrate, prefix)
    if source.substrate not in (None, substrate.name):
        raise InputError(
            f"these policies name {source.substrate} as their only substrate, so they cannot play "
            f"{substrate.name}. Leave `substrate` out of their PolicyPopulation."
        )
    return _policy_source(source, substrate, prefix, None if has_no_file(file or "") else file)


def is_trained(source: Any) -> bool:
    """Returns whether `source` is a run's `Population`, without importing torch."""
    module = sys.modules.get("substrates_rl.runs.population")
    return module is not None and isinstance(source, module.Population)


def named_populations(given: Any, substrate: str | None = None) -> list[Any]:
    """Expands one population or a list: a folder to the runs below it, and RUN@all to snapshots.

    `zoo` is the zoo's agents for `substrate`, or for every one, unless it is a folder with runs.
    """
    found: list[Any] = []
    for entry in every_snapshot(given if isinstance(given, list | tuple) else [given]):
        if isinstance(entry, str) and entry.startswith(RUN_PREFIX):
            entry = Path(entry.removeprefix(RUN_PREFIX).strip())
        is_path = isinstance(entry, str | os.PathLike) and entry not in (RANDOM, NOOP)
        runs = runs_below(Path(entry).expanduser()) if is_path else []
        if means_whole_zoo(entry):
            found += [ZOO_PREFIX + own for own in ([substrate] if substrate else zoo_substrates())]
        else:
            found += runs if runs and runs != [Path(entry).expanduser()] else [entry]
    if not found:
        raise InputError("name at least one population.")
    return found


def _run_source(population: Any, substrate: Substrate, prefix: str) -> PlayerSource:
    from substrates_rl.players.agent_team import AgentTeam
    from substrates_rl.runs.population import Population

    if not isinstance(population, Population):
        raise InputError(
            f"a {type(population).__name__} is no population. Give a run, 'random', or objects "
            "with initial_state(), step(timestep, state) and close(), alone or in a dict by name."
        )
    names = [prefix + name for name in population.names]
    by_role: dict[str, list[str]] = {}
    for name, role in zip(names, population.roles, strict=True):
        by_role.setdefault(role, []).append(name)
    for role in sorted(substrate.valid_roles - population.network.adapter.substrate.valid_roles):
        by_role[role] = names  # No agent can have been trained for it.
    population = population.playing(substrate)
    team, adapter = AgentTeam(population, names), population.network.adapter
    label = str(population.path)
    return PlayerSource(
        label,
        by_role,
        team,
        adapter,
        population.privileged,
        population.agent_steps,
        population.trained_with_bots,
        population.privileged_in_training,
    )


def _policy_source(
    source: PolicyPopulation, substrate: Substrate, prefix: str, file: str | None
) -> PlayerSource:
    for name, policy in source.policies.items():
        if not isinstance(policy, Policy) or isinstance(policy, type):
            raise InputError(
                f"policy {name!r} must be an object with initial_state(), step(timestep, state) "
                f"and close(), not {policy!r}."
            )
    by_role: dict[str, list[str]] = {}
    roles = source.roles or dict.fromkeys(source.policies, substrate.valid_roles)
    for name in sorted(roles):
        if name not in source.policies:
            raise unknown_name("policy", name, source.policies, "`roles` maps policies to roles.")
        own = roles[name]
        for role in substrate.check_roles([own] if isinstance(own, str) else sorted(own)):
            by_role.setdefault(role, []).append(prefix + name)
    adapter = Adapter(substrate, AdapterSpec(**dict(source.observation or {})))
    team = PolicyTeam({prefix + name: p for name, p in source.policies.items()}, adapter, file)
    marks = list(_marks_in(source.policies.values()))
    return PlayerSource(
        ", ".join(source.policies),
        by_role,
        team,
        adapter,
        privileged=adapter.spec.privileged or any(own.privileged for own in marks),
        trained_with_bots=any(own.trained_with_bots for own in marks),
        privileged_in_training=tuple(
            sorted({k for own in marks for k in own.privileged_in_training})
        ),
    )


def _marks_in(values: Iterable[Any], depth: int = 4) -> Iterator[Marks]:
    """Finds the marks of a run's agents, also inside a user's wrappers around them."""
    for value in values:
        if isinstance(value, Marks):
            yield value
        elif depth and isinstance(value, Policy):
            yield from _marks_in(getattr(value, "__dict__", {}).values(), depth - 1)
        elif depth and isinstance(value, list | tuple | dict):
            items = value.values() if isinstance(value, dict) else value
            yield from _marks_in(itertools.islice(items, 1024), depth - 1)


def _call_factory(reference: str, substrate: Substrate) -> Any:
    with GlobalStreams(0).active():  # So that every worker builds the same policies.
        factory = plugins.load_reference(reference, _melting_pot_imports(reference))
        if (isinstance(factory, Policy) and not isinstance(factory, type)) or isinstance(
            factory, PolicyPopulation | Mapping
        ):
            return load_players(factory)
        if not callable(factory):
            raise InputError(f"{reference} must be a function or a class that makes the policies.")
        signature = inspect.signature(factory)
        arguments = {"substrate": substrate.name} if "substrate" in signature.parameters else {}
        try:
            signature.bind(**arguments)
        except TypeError as error:
            raise InputError(
                f"{reference} must take no arguments, or only one called `substrate` ({error}). "
                "Give the others defaults, or name a function that calls it."
            ) from None
        with plugins.plugin_errors(reference, "make its policies"):
            return load_players(factory(**arguments))


def _melting_pot_imports(reference: str) -> Redirect:
    """Lets a policy's file import `meltingpot` where no working copy is installed."""
    path = plugins.split_reference(reference)[0]

    def redirect(name: str) -> str:
        if name.partition(".")[0] != "meltingpot" or "meltingpot" in sys.modules:
            return name
        if all(map(importlib.util.find_spec, ("meltingpot", "tensorflow"))):
            return name
        return upstream.redirect(upstream.tree_around(path) or content_root(), str(path))(name)

    return redirect
