"""Substrates that Melting Pot's builder turns into engine settings, and its 49 official ones."""

import abc
import contextlib
import copy
import functools
import random
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl.engine import content, limits, upstream
from substrates_rl.engine.changes import EPISODE_LENGTH, Changes, as_plain
from substrates_rl.engine.level import COLLECTIVE_REWARD, SpawnError
from substrates_rl.engine.maps import prefabs_by_character
from substrates_rl.engine.options import check_overrides, component_options, config_options
from substrates_rl.engine.possible_events import Events, declared_events, possible_events
from substrates_rl.engine.substrate import EngineSubstrate
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import Source
from substrates_rl.specs import ArraySpec

_OPTION_DRAWS = 4  # An argument that is drawn for each episode is no option.
_EVENT_DRAWS = 32  # coins draws two of five colours for an episode.
_LUA_EPISODE_LENGTH = 3600  # For a definition that gives none.


class TreeSubstrate(EngineSubstrate):
    """A substrate that runs the Lua modules of a Melting Pot source tree."""

    root: Path

    def __init__(
        self, name: str, root: Path, is_stock: bool, changes: Changes, owner: str = ""
    ) -> None:
        self.name, self.root, self._is_stock, self._owner = name, root, is_stock, owner
        self._fixed_settings: dict[tuple[str, ...], dict[str, str]] = {}
        self._specs: dict[tuple[str, ...], dict[str, ArraySpec]] = {}
        self.changes = changes

    @property
    @abc.abstractmethod
    def _config(self) -> Any: ...

    @abc.abstractmethod
    def _definition(self, roles: tuple[str, ...], seed: int) -> tuple[Any, bool]:
        """Returns the level's nested settings, and whether they were drawn at random."""

    def settings(self, roles: tuple[str, ...], seed: int) -> dict[str, str]:
        """Builds the engine's settings, once for each `roles` unless the config is random.

        A config that draws its map at random, as coins does, draws from `seed`.
        """
        if roles in self._fixed_settings:
            return self._fixed_settings[roles]
        try:
            definition, has_drawn = self._definition(roles, seed)
            settings = self._flattened(definition, roles)
        except InputError:
            raise
        except (AssertionError, IndexError, ValueError) as error:
            raise InputError(
                f"{self.name} cannot seat these {len(roles)} players ({error}); "
                f"its default is {len(self.default_roles)}."
            ) from error
        if not has_drawn:
            self._fixed_settings[roles] = settings
        return settings

    @functools.cached_property
    def probe_roles(self) -> tuple[str, ...]:
        """Roles that the map can seat, since a small map may not fit the default ones."""
        default = self.default_roles
        candidates = [default[:count] for count in range(len(default), 0, -1)]
        for roles in (*candidates, *((role,) for role in sorted(self.valid_roles))):
            with contextlib.suppress(SpawnError):
                self._specs_with(roles)
                return roles
        return default

    def check_seating(self, roles: tuple[str, ...] | None) -> None:
        if roles:
            self._specs_with(roles)

    def observation_spec(self, key: str, roles: tuple[str, ...] | None = None) -> ArraySpec:
        """Reads the spec from the engine, since an edited config often declares stale shapes."""
        return self._specs_with(roles or self.probe_roles).get(key) or self.observation_specs[key]

    def option_defaults(self) -> dict[str, Any]:
        roles = self.default_roles
        seeds = range(_OPTION_DRAWS if self.draws_settings() else 1)
        drawn = [as_plain(self._with_avatars(self._definition(roles, s)[0])) for s in seeds]
        return {
            EPISODE_LENGTH: drawn[0].get("maxEpisodeLengthFrames", _LUA_EPISODE_LENGTH),
            **config_options(self._config),
            **component_options(drawn, roles, self._lua_files()),
        }

    def map_text(self) -> tuple[str, dict[str, set[str]]]:
        settings = self.settings(self.probe_roles, 0)
        return settings["simulation.map"].strip("\n"), prefabs_by_character(settings)

    def removes_players(self) -> bool:
        return self._has_respawn

    @functools.cached_property
    def _has_respawn(self) -> bool:
        return any(key.endswith(".framesTillRespawn") for key in self.settings(self.probe_roles, 0))

    def source(self) -> Source:
        return {"content": "" if self._is_stock else content.tree_sha256(self.root)}

    def draws_settings(self) -> bool:
        self.settings(self.probe_roles, 0)
        return self.probe_roles not in self._fixed_settings

    def event_fields(self) -> dict[str, set[str]] | None:
        return declared_events(self._lua_files())

    def possible_events(self, roles: tuple[str, ...]) -> Events | None:
        seeds = range(_EVENT_DRAWS if self.draws_settings() else 1)
        return possible_events(self.root, [self.settings(roles, s) for s in seeds], len(roles))

    def _specs_with(self, roles: tuple[str, ...]) -> dict[str, ArraySpec]:
        if roles not in self._specs:
            level = self.level(roles)
            level.reset(0)
            self._specs[roles] = level.observation_specs()
        return self._specs[roles]

    def _lua_files(self) -> list[Path]:
        level = Path(self.settings(self.probe_roles, 0)["prelude.level"])
        lua = self.root / "meltingpot/lua"
        # A user's level may load any of Melting Pot's.
        library = lua / "modules" if level.is_relative_to(lua) else lua
        return [*sorted(library.rglob("*.lua")), *sorted(level.rglob("*.lua"))]

    def _upstream_builder(self) -> Any:
        return upstream.import_upstream(self.root, "utils.substrates.builder", self._owner)

    def _with_avatars(self, definition: Any) -> Any:
        builder = self._upstream_builder()
        nested = builder.config_dict.ConfigDict(copy.deepcopy(definition)).unlock()
        overrides = as_plain(getattr(self._config, "prefab_overrides", None) or {})
        check_overrides(overrides, definition["simulation"].get("prefabs", {}), self.name)
        builder.apply_prefab_overrides(nested, overrides)
        builder.maybe_build_and_add_avatar_objects(nested)
        return nested

    def _flattened(self, definition: Any, roles: tuple[str, ...]) -> dict[str, str]:
        limits.check_map(str(definition["simulation"].get("map", "")), f"the map of {self.name}")
        nested = self._with_avatars(definition)
        if self.changes:
            self.changes.edit_definition(nested := as_plain(nested), roles)
        settings: dict[str, str] = self._upstream_builder().parse_python_settings_for_dmlab2d(
            nested
        )
        if not self.changes.keeps_shortcuts:
            settings["prelude.own"] = "true"  # A level's shortcuts are tested on its own objects.
        folder = self._lua_folder(
            Path(settings.get("levelDirectory", ""), settings.pop("levelName"))
        )
        if not (self._is_stock and folder.is_relative_to(self.root / "meltingpot")):
            settings["prelude.reference"] = "true"  # Our faster loops would hide the user's edits.
        return settings | {"levelDirectory": str(self.root), "prelude.level": str(folder)}

    def _lua_folder(self, level: Path) -> Path:
        return self.root / level


class MeltingPotSubstrate(TreeSubstrate):
    def __init__(self, name: str, root: Path, changes: Changes | None = None) -> None:
        super().__init__(name, root, content.is_unmodified(root), changes or Changes())
        self._loaded = upstream.import_upstream(root, "configs.substrates").get_config(name)
        self.changes.edit_config(self._loaded)
        self.default_roles = tuple(self._config.default_player_roles)
        self.valid_roles = frozenset(self._config.valid_roles)
        self.action_set = tuple(self._config.action_set)
        published = (*self._config.timestep_spec.observation, COLLECTIVE_REWARD)
        self.published_observations = frozenset(published)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.root, self.changes)

    def changed(self, changes: Changes) -> "MeltingPotSubstrate":
        return MeltingPotSubstrate(self.name, self.root, changes)

    @property
    def _config(self) -> Any:
        return self._loaded

    @functools.cached_property
    def probe_roles(self) -> tuple[str, ...]:
        return super().probe_roles if self.changes.map else self.default_roles

    def check_seating(self, roles: tuple[str, ...] | None) -> None:
        if self.changes.map:
            super().check_seating(roles)

    def observation_spec(self, key: str, roles: tuple[str, ...] | None = None) -> ArraySpec:
        """Takes the shape from the official config where it can, which saves building a level."""
        if key == COLLECTIVE_REWARD:
            return ArraySpec((), np.dtype(np.float64))
        if self.changes.edits_objects:
            return super().observation_spec(key, roles)
        declared = self._config.timestep_spec.observation.get(key)
        if declared and self._is_stock and key != "WORLD.RGB":
            return ArraySpec(declared.shape, declared.dtype)
        return self.observation_specs[key]

    def _definition(self, roles: tuple[str, ...], seed: int) -> tuple[Any, bool]:
        stream = random.Random(seed)
        untouched = stream.getstate()
        with upstream.drawing_from(stream):
            definition = self._config.lab2d_settings_builder(config=self._config, roles=roles)
        return definition, stream.getstate() != untouched
