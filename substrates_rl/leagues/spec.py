"""A config's choice of league, and the layout of its pool."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl import plugins
from substrates_rl.config.league import DiverseOptions, LeagueOptions
from substrates_rl.errors import InputError
from substrates_rl.leagues.diverse.preferences import PREFERENCES
from substrates_rl.leagues.matchmakers import LEAGUES, League
from substrates_rl.leagues.partners import Partner
from substrates_rl.specs import ArraySpec

WEIGHTS = "pool"
_SPARE_SLOTS = 2  # For the newest snapshot, and for one that has left the pool but still plays.


@dataclasses.dataclass(frozen=True)
class LeagueChoice:
    name: str
    arguments: Mapping[str, Any]
    roles: tuple[str, ...]  # Of the population's seats.

    def __reduce__(self) -> tuple[Any, ...]:
        return plugins.reduced(type(self), dataclasses.astuple(self), self.name)

    def build(self) -> League:
        league = plugins.build(self.name, LEAGUES, League, {"roles": self.roles}, self.arguments)
        if not isinstance(getattr(league, "options", None), LeagueOptions):
            raise InputError(f"{self.name} must call super().__init__(roles, **options).")
        return league

    def draw(
        self, league: League, partners: Sequence[Partner], generator: np.random.Generator
    ) -> list[Partner | None]:
        """Calls `league.draw`, and checks its result."""
        with plugins.plugin_errors(self.name, "draw an episode's partners"):
            drawn = list(league.draw(partners, generator))
        is_known = {id(None), *map(id, partners)}.issuperset(map(id, drawn))
        if len(drawn) != len(self.roles) or not is_known or None not in drawn:
            names = [getattr(partner, "name", partner) for partner in drawn]
            raise InputError(
                f"{self.name}: draw must give one of its `partners`, or None, for each of "
                f"{len(self.roles)} seats, and None at least once; it gave {names}."
            )
        return drawn

    @functools.cached_property
    def options(self) -> LeagueOptions:
        return self.build().options

    @property
    def preferences(self) -> int:
        """The number of preferences that the network is conditioned on."""
        return PREFERENCES if isinstance(self.options, DiverseOptions) else 0


@dataclasses.dataclass(frozen=True)
class LeagueSpec(LeagueChoice):
    """The pool's matrix has a row for each network that learns, and then for each slot and role."""

    agent_roles: tuple[str, ...]
    networks: tuple[int, ...]  # Each agent's.
    size: int  # Of one network's weights.

    @functools.cached_property
    def networks_by_role(self) -> dict[str, list[int]]:
        pairs = list(zip(self.agent_roles, self.networks, strict=True))
        return {
            role: sorted({network for agent_role, network in pairs if agent_role == role})
            for role in self.agent_roles
        }

    @property
    def slots(self) -> int:
        return self.options.pool_size + _SPARE_SLOTS

    @property
    def arrays(self) -> dict[str, ArraySpec]:
        return {WEIGHTS: ArraySpec((self.rows(self.slots).start, self.size), np.dtype(np.float32))}

    def rows(self, slot: int) -> slice:
        roles = len(self.networks_by_role)
        return slice(start := max(self.networks) + 1 + slot * roles, start + roles)

    def row(self, slot: int, role: str) -> int:
        return self.rows(slot).start + list(self.networks_by_role).index(role)
