"""Builds the players of a loaded population for one game: its `PlayerSource`."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING

from substrates_rl import plugins
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.players import foreign
from substrates_rl.players.episodes import Team
from substrates_rl.players.foreign import PolicyFile, PolicyPopulation
from substrates_rl.players.policy import Policy
from substrates_rl.players.policy_team import BlindTeam, PolicyTeam
from substrates_rl.players.populations import LoadedPopulation, load_players
from substrates_rl.plugins.content import content_sha256
from substrates_rl.plugins.objects import has_no_file
from substrates_rl.runs.provenance import Provenance, pooled

if TYPE_CHECKING:
    from substrates_rl.runs.population import Population  # It imports torch.


@dataclasses.dataclass(frozen=True)
class PlayerSource:
    label: str
    names_by_role: dict[str, list[str]]
    team: Team
    adapter: Adapter | None = None  # None if it observes nothing.
    privileged: bool = False
    agent_steps: int | None = None
    provenance: Provenance | None = None  # None unless it holds agents that we trained.
    population: "Population | None" = None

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


def player_source(
    population: LoadedPopulation,
    substrate: Substrate,
    roles: Sequence[str] | None = None,
    prefix: str = "",
) -> PlayerSource:
    """Builds a population's players, in a game whose seats have `roles`.

    `prefix` keeps their names unique.
    """
    if isinstance(population, str):
        everywhere: dict[str, list[str]] = {role: [population] for role in substrate.valid_roles}
        return PlayerSource(population, everywhere, BlindTeam(len(substrate.action_set)))
    if isinstance(population, PolicyFile):
        made = load_players(foreign.call_factory(population.reference, substrate))
        if isinstance(made, PolicyPopulation):
            players = _policy_source(made, substrate, roles, prefix, population.reference)
        else:
            players = player_source(made, substrate, roles, prefix)
        return dataclasses.replace(players, label=population.reference)
    if isinstance(population, PolicyPopulation):
        return _policy_source(population, substrate, roles, prefix)
    return _run_source(population, substrate, roles, prefix)


def _run_source(
    population: "Population", substrate: Substrate, roles: Sequence[str] | None, prefix: str
) -> PlayerSource:
    from substrates_rl.players.agent_team import AgentTeam  # It imports torch.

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
