"""Turns whatever a user wants to seat (a run, policies, "random") into one shape."""

import dataclasses
import inspect
import os
from collections.abc import Collection, Mapping
from typing import Any

from scenarios.spec import NOOP, RANDOM
from substrates_rl import plugins
from substrates_rl._util.global_streams import GlobalStreams
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.episode import Team
from substrates_rl.players.policy import Policy
from substrates_rl.players.policy_team import BlindTeam, PolicyTeam
from substrates_rl.plugins.trust import Trust


@dataclasses.dataclass(frozen=True)
class PolicyPopulation:
    """Policies trained elsewhere, the roles that each can fill, and what they want to see."""

    policies: Mapping[str, Policy]
    roles: Mapping[str, str | Collection[str]] | None = None  # Left out: each fills any role.
    observation: AdapterSpec | Mapping[str, Any] | None = None  # Left out: the official view.
    substrate: str | None = None


@dataclasses.dataclass(frozen=True)
class PlayerSource:
    label: str
    names_by_role: dict[str, list[str]]
    team: Team
    adapter: Adapter | None = None  # None if it is blind.
    privileged: bool = False
    agent_steps: int | None = None
    trained_with_bots: bool = False
    privileged_in_training: tuple[str, ...] = ()  # Seen by a reward or a head, never by the policy.


def load_players(source: Any, trust: Trust = ()) -> Any:
    """Loads a run's folder. The result can be sent to a worker, and given to `player_source`."""
    if isinstance(source, str) and (source in (RANDOM, NOOP) or plugins.is_reference(source)):
        return plugins.absolute_reference(source) if plugins.is_reference(source) else source
    if isinstance(source, str | os.PathLike):
        from substrates_rl.runs.population import load_population

        return getattr(source, "population", None) or load_population(source, trust)
    if isinstance(source, Policy):
        return PolicyPopulation({type(source).__name__: source})
    if isinstance(source, Mapping):
        return PolicyPopulation(source)
    return source


def player_source(source: Any, substrate: Substrate, prefix: str = "") -> PlayerSource:
    """`source` comes from `load_players`. `prefix` keeps its policies' names apart from others'."""
    if isinstance(source, str) and source in (RANDOM, NOOP):
        everywhere = {role: [source] for role in substrate.valid_roles}
        return PlayerSource(source, everywhere, BlindTeam(len(substrate.action_set)))
    if isinstance(source, str):
        made = player_source(_call_factory(source, substrate), substrate, prefix)
        return dataclasses.replace(made, label=source)
    if getattr(source, "substrate", None) not in (None, substrate.name):
        raise InputError(
            f"this population was trained on {source.substrate} and cannot play {substrate.name}, "
            f"whose actions and observations are its own. Choose a scenario of {source.substrate}."
        )
    if isinstance(source, PolicyPopulation):
        return _policy_source(source, substrate, prefix)
    return _run_source(source, prefix)


def _run_source(population: Any, prefix: str) -> PlayerSource:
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


def _policy_source(source: PolicyPopulation, substrate: Substrate, prefix: str) -> PlayerSource:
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
    team = PolicyTeam({prefix + name: p for name, p in source.policies.items()}, adapter)
    return PlayerSource(", ".join(source.policies), by_role, team, adapter, adapter.spec.privileged)


def _call_factory(reference: str, substrate: Substrate) -> Any:
    factory = plugins.load_reference(reference)
    if isinstance(factory, Policy) and not isinstance(factory, type):
        return load_players(factory)
    if not callable(factory):
        raise InputError(f"{reference} must be a function or a class that makes the policies.")
    wants_substrate = "substrate" in inspect.signature(factory).parameters
    with GlobalStreams(0).active():  # So that every worker builds the same policies.
        return load_players(factory(substrate=substrate.name) if wants_substrate else factory())
