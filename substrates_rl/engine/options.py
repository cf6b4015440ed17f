"""Derives a substrate's options from its config, components and Lua, and checks values for them."""

import collections
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from substrates_rl.engine.changes import EPISODE_LENGTH, Definition, as_plain, components
from substrates_rl.errors import InputError, unknown_name

# Components and arguments that draw objects or connect them, and set no rule of the game.
_WIRING_COMPONENT = re.compile(
    r"StateManager|Transform|Appearance|Sprites|Animation|Reporter|Observer|Connector|Tracker|Holder"
)
_WIRING_ARGUMENT = re.compile(
    r"spriteMap|statesToProperties|num_?[pP]layers|numCellStates|shapes?|\w+(Prefix|Function|Action)"
)
_UNREAD_FIELDS = {"num_players", "recommended_num_players", "episode_timesteps"}
_WIRING_WORD = re.compile(r"sprites?|palettes?|index|id|spec|order|aux\d?")
_WIRING_TEXT = re.compile(r"states?|groups?|layers?|names?|components?|types?|metrics?|beams?")
_COUNT_WORD = re.compile(r"frames|length|radius|num|duration|steps|view|health|cooking")
_CONSTRUCTOR = re.compile(r"^function (\w+):__init__\(kwargs\)(.*?)^end", re.S | re.M)
_DEFAULT = re.compile(r"^\s*\{'(\w+)',\s*args\.default\((true|false|-?\d+(?:\.\d+)?)\)", re.M)


def config_options(config: Any) -> dict[str, Any]:
    """Returns the numbers and flags at the top of a config."""
    fields = config.items() if hasattr(config, "items") else vars(config).items()
    return {
        name: as_plain(value)
        for name, value in fields
        if isinstance(value, int | float) and name not in _UNREAD_FIELDS
    }


def component_options(
    definitions: Iterable[Definition], roles: Sequence[str], lua_files: Iterable[Path]
) -> dict[str, Any]:
    """Returns the default of each argument of each component.

    An argument whose value differs between objects gets an option for each object. One that
    differs between players of a role, or between `definitions`, has no default and is left out.
    """
    lua_defaults = {
        kind: {name: json.loads(text) for name, text in _DEFAULT.findall(body)}
        for path in lua_files
        for kind, body in _CONSTRUCTOR.findall(path.read_text(errors="replace"))
    }
    found: dict[str, dict[str, list[Any]]] = collections.defaultdict(dict)
    for definition in definitions:
        for owner, component in components(definition, roles):
            if not _WIRING_COMPONENT.search(kind := component["component"]):
                arguments = lua_defaults.get(kind, {}) | component.get("kwargs", {})
                for path, value in _leaves(arguments, ""):
                    if not _is_wiring(path, value):
                        found[kind + path].setdefault(owner, []).append(value)
    options = {}
    for name, by_owner in sorted(found.items()):
        if _all_equal(every := [value for values in by_owner.values() for value in values]):
            options[name] = every[0]
        else:
            for owner, values in by_owner.items():
                if _all_equal(values):
                    options[f"{owner}.{name}"] = values[0]
    return options


def checked_options(
    given: Mapping[str, Any], defaults: Mapping[str, Any], substrate: str
) -> dict[str, Any]:
    """Returns the options that differ from their defaults.

    Raises:
        InputError: If a name is unknown, or a value is not of its default's kind.
    """
    changed = {}
    for name, value in sorted(given.items()):
        if name not in defaults:
            raise _unknown_option(name, defaults, substrate)
        if wanted := _misfit(name, value, defaults[name]):
            raise InputError(
                f"substrate_options: {name} must be {wanted}, not {json.dumps(value)}. Its "
                f"default is {json.dumps(defaults[name])}."
            )
        if value != defaults[name]:
            changed[name] = int(value) if _is_count(name, defaults[name]) else value
    return changed


def check_overrides(overrides: Any, prefabs: Mapping[str, Any], substrate: str) -> None:
    """Raises unless a config's `prefab_overrides` is {prefab: {component: {argument: value}}}."""

    def entries(table: Any) -> Iterable[tuple[str, Any]]:
        if not isinstance(table, dict):
            raise InputError(
                f"prefab_overrides of {substrate} must be {{prefab: {{component: {{argument: "
                f"value}}}}}}, but has {table!r} in place of a dict."
            )
        return table.items()

    for prefab, by_component in entries(overrides):
        if prefab not in prefabs:
            raise unknown_name(f"prefab in prefab_overrides of {substrate}:", prefab, list(prefabs))
        known = [component["component"] for component in prefabs[prefab]["components"]]
        for component, arguments in entries(by_component):
            entries(arguments)
            if component not in known:
                what = f"component of {prefab!r} in prefab_overrides of {substrate}:"
                raise unknown_name(what, component, known)


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if _kinds(value) in ({"number"}, {"flag"}, {"text"}):
        yield path, value
    elif isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, f"{path}.{key}")


def _kinds(value: Any) -> set[str]:
    if isinstance(value, list):
        return {kind for item in value for kind in _kinds(item)}
    if isinstance(value, int | float) and math.isfinite(value):
        return {"flag" if isinstance(value, bool) else "number"}
    return {"text" if isinstance(value, str) else "other"}


def _shape(value: Any) -> Any:
    return list(map(_shape, value)) if isinstance(value, list) else None


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]*[a-z\d]+|[A-Z]+", name)]


def _is_wiring(path: str, value: Any) -> bool:
    if _WIRING_ARGUMENT.fullmatch(argument := path.split(".")[1]):
        return True
    words = _words(argument)
    is_colour = isinstance(value, list) and bool({"color", "colors"} & set(words))
    is_name = _kinds(value) == {"text"} and any(map(_WIRING_TEXT.fullmatch, _words(path)))
    return is_colour or is_name or bool(_WIRING_WORD.fullmatch(words[-1] if words else ""))


def _all_equal(values: list[Any]) -> bool:
    return all(value == values[0] for value in values)


def _is_count(name: str, default: Any) -> bool:
    is_named_so = "." not in name or any(map(_COUNT_WORD.fullmatch, _words(_argument(name))))
    return type(default) is int and is_named_so and "reward" not in name.lower()


def _argument(name: str) -> str:
    """Drops an option's object and component."""
    return re.sub(r"^(\w+\.)??[A-Z]\w*\.", "", name)


def _misfit(name: str, value: Any, default: Any) -> str | None:
    """Describes what the value should be, or returns None if it fits."""
    [kind], is_list = _kinds(default), isinstance(default, list)
    one = {"flag": "true or false", "number": "a number", "text": "text"}[kind]
    if is_list and any(_shape(default)):
        if _shape(value) != _shape(default) or _kinds(value) != {kind}:
            return f"a list of {len(default)} lists, each as long as the default's"
    elif _kinds(value) != {kind} or isinstance(value, list) != is_list or any(_shape(value) or ()):
        return f"a list in which each item is {one}" if is_list else one
    least = 1 if name == EPISODE_LENGTH else min(0, default) if type(default) is int else 0
    if _is_count(name, default) and not (value % 1 == 0 and least <= value < 2**31):
        return f"a whole number from {least} to {2**31 - 1}"
    if kind == "number" and "probabilit" in _argument(name).lower():
        numbers = value if is_list else [value]
        if not any(_shape(numbers)) and not all(0 <= number <= 1 for number in numbers):
            return "from 0 to 1"
    return None


def _unknown_option(name: str, defaults: Mapping[str, Any], substrate: str) -> InputError:
    """Prefers the options that hold the name, so that `beam_length` finds `Zapper.beamLength`."""

    def letters(text: str) -> str:
        return "".join(_words(text))

    typed, hint = letters(name), f"`substrates-rl list options --substrate {substrate}` lists all."
    holding = [option for option in defaults if letters(option).endswith(typed)]
    holding = holding or [option for option in defaults if typed in letters(option)]
    if typed and holding:
        offers = " or ".join(map(repr, holding[:3]))
        return InputError(f"unknown substrate option {name!r}; did you mean {offers}? {hint}")
    return unknown_name("substrate option", name, defaults, hint)
