"""A substrate from the user's file, which is written like one of Melting Pot's configs."""

import types
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl.engine import upstream
from substrates_rl.engine.substrate import MeltingPotSubstrate
from substrates_rl.errors import InputError
from substrates_rl.specs import ArraySpec

_FIELDS = ("action_set", "valid_roles", "default_player_roles", "timestep_spec")


class OwnSubstrate(MeltingPotSubstrate):
    """Its name is the absolute `FILE.py:function`, where the function gives the config."""

    def __init__(self, name: str, root: Path) -> None:
        self._file, function = plugins.split_reference(name)
        module = plugins.import_reference(name, upstream.redirect(root, owner=str(self._file)))
        with plugins.plugin_errors(name, f"give a config with {', '.join(_FIELDS)}"):
            config = getattr(module, function)()
            fields = {field: getattr(config, field) for field in _FIELDS}
        build = getattr(module, "build", None) or getattr(config, "lab2d_settings_builder", None)
        if not callable(build):
            raise InputError(f"{self._file} must define build(roles, config), as Melting Pot's do.")

        def definition(roles: tuple[str, ...], **unused: Any) -> Any:
            with plugins.plugin_errors(name, f"run build(roles, config) for {len(roles)} players"):
                built = build(roles=roles, config=config)
            if not hasattr(built, "keys") or "levelName" not in built:
                raise InputError(f"build in {self._file} must give a dict with a levelName.")
            return built

        super().__init__(
            name, root, types.SimpleNamespace(**fields, lab2d_settings_builder=definition)
        )
        self.settings(self.default_roles, 0)

    def __reduce__(self) -> tuple[Any, ...]:
        return OwnSubstrate, (self.name, self._root)

    def observation_spec(self, key: str) -> ArraySpec:
        """The engine is asked, since a changed map or view often keeps the old declarations."""
        return self.observation_specs[key]

    def _lua_folder(self, level: Path) -> Path:
        beside = self._file.parent / level
        if (own := files.shipped(beside / "init.lua")).is_file():
            plugins.add_companions(beside.rglob("*.lua"))
            return own.parent
        if not (self._root / level / "init.lua").is_file():
            raise InputError(
                f"levelDirectory and levelName in {self._file} name {level}, but there is no "
                f"{level}/init.lua beside that file, nor in Melting Pot."
            )
        return self._root / level
