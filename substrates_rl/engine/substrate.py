"""A substrate: its roles, its actions, and the engine settings that build an episode of it."""

import abc
import copy
import functools
import random
from collections.abc import Mapping, Sequence, Sized
from pathlib import Path
from typing import Any

import dmlab2d
import numpy as np

from substrates_rl.engine import content, upstream
from substrates_rl.engine.events import declared_events
from substrates_rl.engine.level import (
    COLLECTIVE_REWARD,
    FULL_SPRITE_SIZE,
    EngineLevel,
    Level,
    build_lab2d,
)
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

    @abc.abstractmethod
    def level(self, roles: Sequence[str], sprite_size: int = FULL_SPRITE_SIZE) -> Level:
        """A level with one seat for each of `roles`. It has no episode until it is reset."""

    @functools.cached_property
    def observation_specs(self) -> dict[str, ArraySpec]:
        """Every observation, privileged or not, at full sprite size and with the default roles."""
        level = self.level(self.default_roles)
        level.reset(0)
        return level.observation_specs()

    def observation_spec(self, key: str) -> ArraySpec:
        return self.observation_specs[key]

    @functools.cached_property
    def published_observations(self) -> frozenset[str]:
        """The observations that Melting Pot itself hands out; the engine has more."""
        return frozenset(self.observation_specs)

    @functools.cached_property
    def layer_legends(self) -> list[tuple[list[str], list[str]]]:
        """LAYER's layer and sprite names, from enough episodes to meet them all."""
        legends = []
        for seed in range(_LEGEND_DRAWS if self.draws_settings() else 1):
            level = self.level(self.default_roles)
            level.reset(seed)
            legends.append(level.layer_legend())
        return legends

    def draws_settings(self) -> bool:
        return False

    def source(self) -> Source:
        """Hashes what defines it, beside a user's Python files. Stock content has the hash ''."""
        return {}

    def event_names(self) -> set[str] | None:
        """Those that its Lua can raise, as the metrics name them. None if it cannot tell."""
        return None

    def check_roles(self, roles: Sequence[str] | None) -> tuple[str, ...]:
        """`roles` if they are valid here, or the default roles for None."""
        if roles is None:
            return self.default_roles
        if isinstance(roles, str) or not isinstance(roles, Sized) or not len(roles):
            example = list(self.default_roles[:2])
            raise InputError(f"roles must be a list with one role a player, such as {example}.")
        if len(roles) > MOST_PLAYERS:
            raise InputError(f"roles lists {len(roles)} players, and the limit is {MOST_PLAYERS}.")
        for role in roles:
            if not isinstance(role, str) or role not in self.valid_roles:
                known = f"{self.name} has: {', '.join(sorted(self.valid_roles))}."
                raise unknown_name("role", str(role), self.valid_roles, known)
        return tuple(roles)


class EngineSubstrate(Substrate):
    @abc.abstractmethod
    def settings(self, roles: tuple[str, ...], seed: int) -> dict[str, str]:
        """The engine's settings for an episode."""

    def level(self, roles: Sequence[str], sprite_size: int = FULL_SPRITE_SIZE) -> Level:
        settings = functools.partial(self.settings, tuple(roles))
        return EngineLevel(self.name, settings, self.action_set, len(roles), sprite_size)


class MeltingPotSubstrate(EngineSubstrate):
    def __init__(self, name: str, root: Path, config: Any = None) -> None:
        self.name = name
        self._root = root
        if config is None:
            config = upstream.import_upstream(root, "configs.substrates").get_config(name)
        self._config = config
        self.default_roles = tuple(self._config.default_player_roles)
        self.valid_roles = frozenset(self._config.valid_roles)
        self.action_set = tuple(self._config.action_set)
        published = (*self._config.timestep_spec.observation, COLLECTIVE_REWARD)
        self.published_observations = frozenset(published)
        self._fixed_settings: dict[tuple[str, ...], dict[str, str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self._root)

    def observation_spec(self, key: str) -> ArraySpec:
        """Taken from the config where it says, which spares building a level."""
        if key == COLLECTIVE_REWARD:
            return ArraySpec((), np.dtype(np.float64))
        declared = self._config.timestep_spec.observation.get(key) if key != "WORLD.RGB" else None
        return (
            ArraySpec(declared.shape, declared.dtype) if declared else self.observation_specs[key]
        )

    def settings(self, roles: tuple[str, ...], seed: int) -> dict[str, str]:
        """A config that draws its map (coins) draws from `seed`; the others are built once."""
        if roles in self._fixed_settings:
            return self._fixed_settings[roles]
        stream = random.Random(seed)
        untouched = stream.getstate()
        try:
            with upstream.drawing_from(stream):
                settings = self._build_settings(roles)
        except InputError:
            raise
        except (AssertionError, IndexError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot seat these {len(roles)} players ({error}); "
                f"its default is {len(self.default_roles)}."
            ) from error
        if stream.getstate() == untouched:
            self._fixed_settings[roles] = settings
        return settings

    def source(self) -> Source:
        is_stock = content.is_unmodified(self._root)
        return {"content": "" if is_stock else content.tree_sha256(self._root)}

    def draws_settings(self) -> bool:
        self.settings(self.default_roles, 0)
        return self.default_roles not in self._fixed_settings

    def event_names(self) -> set[str] | None:
        level = Path(self.settings(self.default_roles, 0)["prelude.level"])
        lua = self._root / "meltingpot/lua"
        # A user's level may load any of Melting Pot's.
        library = lua / "modules" if level.is_relative_to(lua) else lua
        return declared_events([*level.rglob("*.lua"), *library.rglob("*.lua")])

    def _build_settings(self, roles: tuple[str, ...]) -> dict[str, str]:
        definition = self._config.lab2d_settings_builder(config=self._config, roles=roles)
        builder = upstream.import_upstream(self._root, "utils.substrates.builder")
        nested = builder.config_dict.ConfigDict(copy.deepcopy(definition)).unlock()
        builder.apply_prefab_overrides(nested)
        builder.maybe_build_and_add_avatar_objects(nested)
        settings: dict[str, str] = builder.parse_python_settings_for_dmlab2d(nested)
        folder = self._lua_folder(
            Path(settings.get("levelDirectory", ""), settings.pop("levelName"))
        )
        is_stock = folder.is_relative_to(self._root) and content.is_unmodified(self._root)
        if not is_stock:  # Our faster loops would hide the user's edits.
            settings["prelude.reference"] = "true"
        return settings | {"levelDirectory": str(self._root), "prelude.level": str(folder)}

    def _lua_folder(self, level: Path) -> Path:
        return self._root / level


class Lab2dSubstrate(EngineSubstrate):
    """One of the multi-player levels inside the dmlab2d wheel."""

    def __init__(self, name: str, players: int) -> None:
        self.name = name
        self.default_roles = ("default",) * players
        self.valid_roles = frozenset({"default"})
        lab2d = build_lab2d(name, self.settings(self.default_roles, 0), FULL_SPRITE_SIZE, 0)
        names = sorted(name for name in lab2d.action_discrete_names() if name.startswith("1."))
        ranges = {name.removeprefix("1."): lab2d.action_discrete_spec(name) for name in names}
        noop = dict.fromkeys(ranges, 0)
        self.action_set = [noop] + [
            noop | {control: value}
            for control, limits in ranges.items()
            for value in range(limits["min"], limits["max"] + 1)
            if value
        ]

    def settings(self, roles: tuple[str, ...], seed: int) -> dict[str, str]:
        levels = Path(dmlab2d.__file__).parent / "lib/game_scripts/levels"
        folder = levels / self.name.removeprefix("lab2d/")
        return {"prelude.level": str(folder), "numPlayers": str(len(roles))}
