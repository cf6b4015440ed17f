"""A substrate from the user's file, which is written like one of Melting Pot's configs."""

import functools
import hashlib
import os
import warnings
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl.engine import content, limits, maps, upstream
from substrates_rl.engine.changes import Changes
from substrates_rl.engine.config_file import ConfigFile
from substrates_rl.engine.level import COLLECTIVE_REWARD, FULL_SPRITE_SIZE
from substrates_rl.engine.melting_pot import TreeSubstrate
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import Source


class OwnSubstrate(TreeSubstrate):
    """A user's substrate. Its name is the absolute `FILE.py:function` that returns its config.

    A file inside a Melting Pot source tree, such as a fork, uses that tree's Python and Lua.
    """

    def __init__(self, name: str, stock: Path, changes: Changes | None = None) -> None:
        self._stock, path = stock, plugins.split_reference(name)[0]
        self._fork = fork = upstream.tree_around(path)
        root, is_stock = stock, content.is_unmodified(stock)
        if fork:
            plugins.add_companions(
                p for kind in ("py", "lua") for p in fork.glob(f"meltingpot/**/*.{kind}")
            )
            root = files.shipped(fork / "meltingpot").parent
            is_stock = content.tree_sha256(root) == content.TREE_SHA256
        super().__init__(name, root, is_stock, changes or Changes(), owner=str(path))
        self._file = ConfigFile(name, root, self.changes)
        self._has_warned = False
        self.default_roles, self.valid_roles = self._file.roles()
        settings = self.settings(self.default_roles, 0)
        self._level_folder = Path(settings["prelude.level"])
        self.sprite_size = int(settings.get("spriteSize", FULL_SPRITE_SIZE))
        self.action_set = (
            tuple(getattr(self._file.config, "action_set", ())) or self._actions_from_engine()
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnSubstrate, (self.name, self._stock, self.changes)

    @functools.cached_property
    def published_observations(self) -> frozenset[str]:
        """The observations that the config names and that the level provides."""
        config, found = self._file.config, self.observation_specs
        named = {
            *getattr(getattr(config, "timestep_spec", None), "observation", ()),
            *getattr(config, "individual_observation_names", ()),
            *getattr(config, "global_observation_names", ()),
        }
        return frozenset({*(named or found), COLLECTIVE_REWARD} & set(found))

    def own_observations(self) -> list[str]:
        """Returns the observations that the config names, and those that its Lua adds."""
        unnamed = self.observation_specs.keys() - self.published_observations
        has_view = {"RGB"} & unnamed
        for path in self._stock.glob("meltingpot/**/*.*"):
            if unnamed and path.suffix in (".py", ".lua"):
                text = path.read_bytes()
                unnamed = {key for key in unnamed if key.encode() not in text}
        return sorted({*self.published_observations, *unnamed, *has_view} - {"WORLD.RGB"})

    def source(self) -> Source:
        folder, lua = self._level_folder, hashlib.sha256()
        if folder.is_relative_to(self.root / "meltingpot"):
            return super().source() | {"Lua": ""}
        for path in sorted(folder.rglob("*.lua")):
            lua.update(f"{os.path.relpath(path, folder)} {files.sha256(path)}\n".encode())
        return super().source() | {"Lua": lua.hexdigest()}

    def changed(self, changes: Changes) -> "OwnSubstrate":
        return OwnSubstrate(self.name, self._stock, changes)

    @property
    def _config(self) -> Any:
        return self._file.config

    def _definition(self, roles: tuple[str, ...], seed: int) -> tuple[Any, bool]:
        return self._file.definition(roles, seed), self._file.has_drawn

    def _flattened(self, definition: Any, roles: tuple[str, ...]) -> dict[str, str]:
        path = self._file.path
        try:
            settings = super()._flattened(definition, roles)
        except (AttributeError, ImportError, KeyError, TypeError) as error:
            raise InputError(
                f"the builder in {self.root} cannot use the settings from {path}: "
                f"{type(error).__name__}: {error}"
            ) from error
        limits.check_settings(settings, str(path))
        if missing := maps.missing_prefabs(settings):
            raise InputError(f"in {path}, {missing[0]}, which is not in `prefabs`. Add it there.")
        if not self._has_warned and (unknown := maps.unknown_characters(settings)):
            self._has_warned = True
            warnings.warn(
                f"the map in {path} has {', '.join(unknown)}, which no prefab has, so nothing is "
                "placed there. Add it to charPrefabMap, or replace it.",
                stacklevel=2,
            )
        return settings | {"prelude.own": "true"}

    def _lua_folder(self, level: Path) -> Path:
        for home in filter(None, (self._file.path.parent, self._fork)):
            if (script := files.shipped(home / level / "init.lua")).is_file():
                plugins.add_companions((home / level).rglob("*.lua"))
                return script.parent
        if not (self.root / level / "init.lua").is_file():
            raise InputError(
                f"levelDirectory and levelName in {self._file.path} name {level}, but there is no "
                f"{level}/init.lua beside that file, nor in {self._fork or 'Melting Pot'}."
            )
        return self.root / level
