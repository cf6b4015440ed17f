"""Converts each kind of population (a run, policies, "random") to a `PlayerSource`."""

import dataclasses
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scenarios.spec import NOOP, RANDOM
from substrates_rl import plugins
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.players import foreign
from substrates_rl.players.episodes import Team
from substrates_rl.players.foreign import PolicyFile, PolicyPopulation
from substrates_rl.players.policy import Policy
from substrates_rl.players.policy_team import BlindTeam, PolicyTeam
from substrates_rl.plugins.content import content_sha256
from substrates_rl.plugins.objects import has_no_file
from substrates_rl.plugins.references import RUN_PREFIX
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.naming import every_snapshot, means_whole_zoo, runs_below
from substrates_rl.runs.provenance import Provenance, pooled
from substrates_rl.runs.zoo import ZOO_PREFIX, zoo_substrates


@dataclasses.dataclass(frozen=True)
class PlayerSource:
    label: str
    names_by_role: dict[str, list[str]]
    team: Team
    adapter: Adapter | None = None  # None if it observes nothing.
    privileged: bool = False
    agent_steps: int | None = None
    provenance: Provenance | None = None  # None unless it holds agents that we trained.
    population: Any = None  # A run's.

    @property
    def trained_with_bots(self) -> bool:
        return bool(self.provenance and self.provenance.trained_with_bots)

    def sha256(self) -> str | None:
        """Hashes all that decides how it plays. None if some of that cannot be read."""
        if self.population:
            return self.population.content_sha256()
        if not (isinstance(self.team, PolicyTeam) and self.adapter):
            return self.label
        shown = self.adapter.spec.model_dump(), self.adapter.legend.cell_names
        return content_sha256([dict(self.team.policies), self.names_by_role, shown])

    def close(self) -> None:
        if isinstance(self.team, PolicyTeam):
            self.team.close()


def load_players(source: Any, trust: Trust = ()) -> Any:
    """Loads a run, or wraps policies. The result can be sent to a worker, for `player_source`."""
    if isinstance(source, str) and (source in (RANDOM, NOOP) or plugins.is_reference(source)):
        is_file = plugins.is_reference(source)
        return PolicyFile(plugins.absolute_reference(source)) if is_file else source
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
    source: Any, substrate: Substrate, roles: Sequence[str] | None = None, prefix: str = ""
) -> PlayerSource:
    """Builds the players for a result of `load_players`, in a game whose seats have `roles`.

    `prefix` keeps their names unique.
    """
    if isinstance(source, str) and source in (RANDOM, NOOP):
        everywhere = {role: [source] for role in substrate.valid_roles}
        return PlayerSource(source, everywhere, BlindTeam(len(substrate.action_set)))
    if isinstance(source, str):
        made = load_players(foreign.call_factory(source, substrate))
        if isinstance(made, PolicyPopulation):
            players = _policy_source(made, substrate, roles, prefix, source)
        else:
            players = player_source(made, substrate, roles, prefix)
        return dataclasses.replace(players, label=str(source))
    if isinstance(source, PolicyPopulation):
        return _policy_source(source, substrate, roles, prefix)
    return _run_source(source, substrate, roles, prefix)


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


def _run_source(
    population: Any, substrate: Substrate, roles: Sequence[str] | None, prefix: str
) -> PlayerSource:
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
    seated = population.playing(substrate, roles)
    return PlayerSource(
        str(population.path),
        by_role,
        AgentTeam(seated, names),
        seated.network.adapter,
        population.privileged,
        population.agent_steps,
        population.provenance,
        population,
    )


def _policy_source(
    source: PolicyPopulation,
    substrate: Substrate,
    roles: Sequence[str] | None,
    prefix: str,
    reference: str | None = None,
) -> PlayerSource:
    """`reference` is the factory that made the policies, or the config's name for a given one."""
    if source.substrate not in (None, substrate.name):
        raise InputError(
            f"these policies name {source.substrate} as their only substrate, so they cannot play "
            f"{substrate.name}. Leave `substrate` out of their PolicyPopulation."
        )
    for name, policy in source.policies.items():
        if not isinstance(policy, Policy) or isinstance(policy, type):
            raise InputError(
                f"policy {name!r} must be an object with initial_state(), step(timestep, state) "
                f"and close(), not {policy!r}."
            )
    by_name = {name: foreign.marks_in(policy) for name, policy in source.policies.items()}
    marks = [mark for found in by_name.values() for mark in found]
    by_role = foreign.names_by_role(source, by_name, substrate)
    adapter = foreign.adapter_for(source, marks, substrate, roles)
    given = list(plugins.given_objects(reference).values())
    team = PolicyTeam(
        {prefix + name: policy for name, policy in source.policies.items()},
        adapter,
        None if has_no_file(reference or "") else reference,
        closes=bool(reference) and not any(policy in given for policy in source.policies.values()),
    )
    return PlayerSource(
        ", ".join(source.policies),
        {role: [prefix + name for name in names] for role, names in by_role.items()},
        team,
        adapter,
        adapter.spec.privileged or any(mark.privileged for mark in marks),
        max((mark.agent_steps for mark in marks), default=None),
        pooled(mark.provenance for mark in marks) if marks else None,
    )
