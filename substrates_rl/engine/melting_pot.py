"""Substrates that Melting Pot's builder turns into engine settings, and its 49 official ones."""

import abc
import copy
import random
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl.engine import content, upstream
from substrates_rl.engine.events import declared_events
from substrates_rl.engine.level import COLLECTIVE_REWARD
from substrates_rl.engine.substrate import EngineSubstrate
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import Source
from substrates_rl.specs import ArraySpec


class TreeSubstrate(EngineSubstrate):
    """A substrate that runs the Lua modules of a Melting Pot source tree."""

    root: Path

    def __init__(self, name: str, root: Path, is_stock: bool, owner: str = "") -> None:
        self.name, self.root, self._is_stock, self._owner = name, root, is_stock, owner
        self._fixed_settings: dict[tuple[str, ...], dict[str, str]] = {}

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
            settings = self._flattened(definition)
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

    def source(self) -> Source:
        return {"content": "" if self._is_stock else content.tree_sha256(self.root)}

    def draws_settings(self) -> bool:
        self.settings(self.probe_roles, 0)
        return self.probe_roles not in self._fixed_settings

    def event_names(self) -> set[str] | None:
        level = Path(self.settings(self.probe_roles, 0)["prelude.level"])
        lua = self.root / "meltingpot/lua"
        # A user's level may load any of Melting Pot's.
        library = lua / "modules" if level.is_relative_to(lua) else lua
        return declared_events([*level.rglob("*.lua"), *library.rglob("*.lua")])

    def _flattened(self, definition: Any) -> dict[str, str]:
        builder = upstream.import_upstream(self.root, "utils.substrates.builder", self._owner)
        nested = builder.config_dict.ConfigDict(copy.deepcopy(definition)).unlock()
        builder.apply_prefab_overrides(nested)
        builder.maybe_build_and_add_avatar_objects(nested)
        settings: dict[str, str] = builder.parse_python_settings_for_dmlab2d(nested)
        folder = self._lua_folder(
            Path(settings.get("levelDirectory", ""), settings.pop("levelName"))
        )
        if not (self._is_stock and folder.is_relative_to(self.root / "meltingpot")):
            settings["prelude.reference"] = "true"  # Our faster loops would hide the user's edits.
        return settings | {"levelDirectory": str(self.root), "prelude.level": str(folder)}

    def _lua_folder(self, level: Path) -> Path:
        return self.root / level


class MeltingPotSubstrate(TreeSubstrate):
    def __init__(self, name: str, root: Path) -> None:
        super().__init__(name, root, content.is_unmodified(root))
        self._config = upstream.import_upstream(root, "configs.substrates").get_config(name)
        self.default_roles = tuple(self._config.default_player_roles)
        self.valid_roles = frozenset(self._config.valid_roles)
        self.action_set = tuple(self._config.action_set)
        published = (*self._config.timestep_spec.observation, COLLECTIVE_REWARD)
        self.published_observations = frozenset(published)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.name, self.root)

    def observation_spec(self, key: str, roles: tuple[str, ...] | None = None) -> ArraySpec:
        """Takes the shape from the official config where it can, which saves building a level."""
        if key == COLLECTIVE_REWARD:
            return ArraySpec((), np.dtype(np.float64))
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
