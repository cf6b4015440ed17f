"""A substrate: its roles, its actions, and the engine settings that build an episode of it."""

import abc
import collections
import functools
import itertools
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import dmlab2d

from substrates_rl.engine.changes import EPISODE_LENGTH, Changes
from substrates_rl.engine.level import (
    FULL_SPRITE_SIZE,
    EngineLevel,
    Level,
    build_lab2d,
)
from substrates_rl.engine.possible_events import Events
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.plugins.identity import Source
from substrates_rl.specs import ArraySpec

MOST_PLAYERS = 256
_LEGEND_DRAWS = 16  # coins draws two of five colours for an episode.


class Substrate(abc.ABC):
    name: str
    default_roles: tuple[str, ...]
    valid_roles: frozenset[str]
    action_set: Sequence[Mapping[str, int]]  # Each discrete action's value for each control.
    sprite_size = FULL_SPRITE_SIZE  # As set in its config.
    root: Path | None = None  # The Melting Pot source tree that it runs.
    changes = Changes()

    @abc.abstractmethod
    def level(self, roles: Sequence[str], sprite_size: int = FULL_SPRITE_SIZE) -> Level:
        """Builds a level with one seat for each of `roles`. It has no episode until it is reset."""

    @property
    def probe_roles(self) -> tuple[str, ...]:
        """Roles that it can seat, for the levels that are built only to be inspected."""
        return self.default_roles

    @functools.cached_property
    def observation_specs(self) -> dict[str, ArraySpec]:
        """Every observation, privileged or not, at full sprite size and with `probe_roles`."""
        level = self.level(self.probe_roles)
        level.reset(0)
        return level.observation_specs()

    def check_seating(self, roles: tuple[str, ...] | None) -> None:
        """Raises if a user's map cannot seat `roles`. Call it before `probe_roles` is used."""
        return

    def own_observations(self) -> list[str]:
        """Returns the observations that a user's substrate gives its players."""
        return []

    def observation_spec(self, key: str, roles: tuple[str, ...] | None = None) -> ArraySpec:
        """Returns one observation's spec. Only a user's substrate takes `roles` into account."""
        return self.observation_specs[key]

    @functools.cached_property
    def published_observations(self) -> frozenset[str]:
        """The observations that Melting Pot itself exposes. The engine has more."""
        return frozenset(self.observation_specs)

    @functools.cached_property
    def layer_legends(self) -> list[tuple[list[str], list[str]]]:
        """LAYER's layer and sprite names, from enough episodes to include them all."""
        legends = []
        for seed in range(_LEGEND_DRAWS if self.draws_settings() else 1):
            level = self.level(self.probe_roles)
            level.reset(seed)
            legends.append(level.layer_legend())
        return legends

    def draws_settings(self) -> bool:
        return False

    def source(self) -> Source:
        """Hashes its definition, apart from a user's Python files. Stock content hashes to ''."""
        return {}

    def event_names(self) -> set[str] | None:
        """Returns the events that its Lua can raise, named as in the metrics; None if unknown."""
        return None if (fields := self.event_fields()) is None else set(fields)

    def event_fields(self) -> dict[str, set[str]] | None:
        """Returns the names of each of those events' fields, and perhaps some of their values."""
        return None

    def possible_events(self, roles: tuple[str, ...]) -> Events | None:
        """Narrows those to what its objects can raise, with the values of the fields."""
        return None

    def option_defaults(self) -> dict[str, Any]:
        """Returns the default of each of `substrate_options`, by name."""
        return {}

    def changed(self, changes: Changes) -> "Substrate":
        """Returns a variant with checked options, or another map."""
        raise InputError(f"{self.name} has no options, and its map cannot be replaced.")

    def map_text(self) -> tuple[str, dict[str, set[str]]]:
        """Returns the first episode's map, and the prefabs that each character can stand for."""
        raise InputError(f"the map of {self.name} is in its Lua, and cannot be shown or replaced.")

    def removes_players(self) -> bool:
        """Returns whether the game's rules take players off the map for a time, as zaps do."""
        return False

    def check_roles(
        self, roles: Sequence[str] | None, players: int | None = None
    ) -> tuple[str, ...]:
        """Validates and returns `roles`. None selects the default roles, for `players` if given."""
        if roles is None:
            return in_proportion(self.default_roles, players or len(self.default_roles))
        if isinstance(roles, str) or not isinstance(roles, Sized) or not len(roles):
            example = list(self.default_roles[:2])
            raise InputError(f"roles must be a list with one role a player, such as {example}.")
        if len(roles) > MOST_PLAYERS:
            raise InputError(f"roles lists {len(roles)} players, and the limit is {MOST_PLAYERS}.")
        for role in roles:
            if not isinstance(role, str) or role not in self.valid_roles:
                known = f"{self.name} has: {', '.join(sorted(self.valid_roles))}."
                raise unknown_name("role", str(role), self.valid_roles, known)
        if players not in (None, len(roles)):
            raise InputError(f"players is {players}, and roles lists {len(roles)}. Leave one out.")
        return tuple(roles)


def in_proportion(roles: Sequence[str], players: int) -> tuple[str, ...]:
    """Scales a list of roles to `players` seats. Each role keeps a seat while there are enough."""
    if players == len(roles):
        return tuple(roles)
    shares, counts = collections.Counter(roles), dict.fromkeys(roles, 0)
    for _ in range(players):  # Adams's method of apportionment.
        counts[min(counts, key=lambda role: counts[role] / shares[role])] += 1
    seats: list[str] = []
    for role in itertools.islice(itertools.cycle(roles), players * len(roles)):
        if seats.count(role) < counts[role]:
            seats.append(role)
    return tuple(seats)


class EngineSubstrate(Substrate):
    @abc.abstractmethod
    def settings(self, roles: tuple[str, ...], seed: int) -> dict[str, str]:
        """Returns the engine's settings for an episode."""

    def level(self, roles: Sequence[str], sprite_size: int = FULL_SPRITE_SIZE) -> Level:
        settings = functools.partial(self.settings, tuple(roles))
        name = f"{self.name} with {self.changes}" if self.changes else self.name
        return EngineLevel(name, settings, self.action_set, len(roles), sprite_size)

    def _actions_from_engine(self) -> list[dict[str, int]]:
        """Lists no-op, then each non-zero value of each control, with controls sorted by name."""
        lab2d = build_lab2d(self.name, self.settings(self.default_roles, 0), FULL_SPRITE_SIZE, 0)
        names = sorted(name for name in lab2d.action_discrete_names() if name.startswith("1."))
        ranges = {name.removeprefix("1."): lab2d.action_discrete_spec(name) for name in names}
        noop = dict.fromkeys(ranges, 0)
        return [noop] + [
            noop | {control: value}
            for control, limits in ranges.items()
            for value in range(limits["min"], limits["max"] + 1)
            if value
        ]


class Lab2dSubstrate(EngineSubstrate):
    """One of the multi-player levels inside the dmlab2d wheel."""

    def __init__(self, name: str, players: int, changes: Changes | None = None) -> None:
        self.name, self.changes = name, changes or Changes()
        self.default_roles = ("default",) * players
        self.valid_roles = frozenset({"default"})
        self.action_set = self._actions_from_engine()

    def settings(self, roles: tuple[str, ...], seed: int) -> dict[str, str]:
        levels = Path(dmlab2d.__file__).parent / "lib/game_scripts/levels"
        folder = levels / self.name.removeprefix("lab2d/")
        settings = {"prelude.level": str(folder), "numPlayers": str(len(roles))}
        length = self.changes.options.get(EPISODE_LENGTH)
        return settings | ({"episodeLengthFrames": str(length)} if length else {})

    def option_defaults(self) -> dict[str, Any]:
        lab2d = build_lab2d(self.name, self.settings(self.default_roles, 0), FULL_SPRITE_SIZE, 0)
        return {EPISODE_LENGTH: int(lab2d.read_property("prelude.timeLimit"))}

    def changed(self, changes: Changes) -> Substrate:
        return Lab2dSubstrate(self.name, len(self.default_roles), changes)
