"""A substrate's options and map, and how they are written into its config and definition."""

import dataclasses
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

EPISODE_LENGTH = "episode_length"
# No level's shortcuts assume these options' values. A test compares each with upstream's Lua.
SHORTCUT_SAFE = "FixedRateRegrow.regrowRate", "GiftBeam.beamRadius"
Definition = dict[str, Any]  # A level's nested settings, as plain dicts and lists.


@dataclasses.dataclass(frozen=True)
class Changes:
    """What differs from a substrate's own game. It is false if nothing does.

    An option is `episode_length`, a field of the config, `Component.argument`, or
    `object.Component.argument`, where the object is a prefab, a role or `scene`.
    """

    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    map: str | None = None

    def __bool__(self) -> bool:
        return bool(self.options or self.map)

    def __hash__(self) -> int:
        return hash((json.dumps(self.options, sort_keys=True), self.map))

    @property
    def edits_objects(self) -> bool:
        return bool(self.map or self.options.keys() - {EPISODE_LENGTH})

    @property
    def keeps_shortcuts(self) -> bool:
        return not self.map and self.options.keys() <= {EPISODE_LENGTH, *SHORTCUT_SAFE}

    def __str__(self) -> str:
        options = [f"{name} = {value!r}" for name, value in self.options.items()]
        return " and ".join(options + ["this map"] * bool(self.map))

    def edit_config(self, config: Any) -> None:
        """Sets a config's fields, and its map, from which some builders place objects."""
        for name, value in self.options.items():
            if "." not in name and name != EPISODE_LENGTH:
                setattr(config, name, type(getattr(config, name))(value))
        for owner in (config, getattr(config, "layout", None)):
            if self.map and owner is not None and hasattr(owner, "ascii_map"):
                owner.ascii_map = f"\n{self.map}"

    def edit_definition(self, definition: Definition, roles: Sequence[str]) -> None:
        if EPISODE_LENGTH in self.options:
            definition["maxEpisodeLengthFrames"] = self.options[EPISODE_LENGTH]
        if self.map:
            definition["simulation"]["map"] = f"\n{self.map}"
        for owner, component in components(definition, roles):
            kind = component["component"]
            if kind == "LoadingBarVisualiser":  # It must last as long as the soup cooks.
                bar, cooking = component["kwargs"], self.options.get("CookingPot.cookingTime", 0)
                bar["totalTime"] = max(bar.get("totalTime", 10), cooking)
            for name, value in self.options.items():
                for prefix in (f"{kind}.", f"{owner}.{kind}."):
                    if name.startswith(prefix):
                        path = name.removeprefix(prefix).split(".")
                        _assign(component.setdefault("kwargs", {}), path, value)


def as_plain(value: Any) -> Any:
    """Copies settings as dicts and lists. Unlike a deep copy, it shares nothing between objects."""
    if hasattr(value, "items"):
        return {key: as_plain(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(as_plain, value)) if isinstance(value, list | tuple) else value


def components(definition: Definition, roles: Sequence[str]) -> Iterator[tuple[str, Definition]]:
    """Yields each component with its owner's name: a prefab's, a player's role, or `scene`."""
    simulation = definition["simulation"]
    owners = [*simulation.get("prefabs", {}).items(), ("scene", simulation.get("scene") or {})]
    owners += [(_name_of(placed, roles), placed) for placed in simulation.get("gameObjects", ())]
    for name, owner in owners:
        for component in owner.get("components", ()):
            yield name, component


def _name_of(game_object: Definition, roles: Sequence[str]) -> str:
    for component in game_object.get("components", ()):
        index = component.get("kwargs", {}).get("index")
        if component["component"] == "Avatar" and index in range(1, len(roles) + 1):
            return roles[index - 1]
    return re.sub(r"[_\d]+$", "", game_object.get("name", "object"))


def _assign(arguments: Any, path: list[str], value: Any) -> None:
    """Sets an argument. Below the top level it adds nothing, as objects' tables differ."""
    if len(path) == 1:
        arguments[path[0]] = value
        return
    for depth, part in enumerate(path, 1):
        keys = arguments if isinstance(arguments, dict) else range(len(arguments))
        if (key := {str(known): known for known in keys}.get(part)) is None:
            return
        if depth == len(path):
            arguments[key] = value
        elif not isinstance(arguments := arguments[key], dict | list):
            return
