"""Packs a level's object settings into one Lua chunk, which loads faster than flat keys."""

import re
from collections.abc import Mapping
from typing import Any

_PACKED = ("simulation.gameObjects.", "simulation.prefabs.")
_LEAST_KEYS = 500  # Packing fewer takes longer than it saves, if they are drawn for each episode.
_MOST_KEPT = 8
_known: dict[int, tuple[Mapping[str, str], str]] = {}  # By the identity of the settings.


def packed(settings: Mapping[str, str]) -> Mapping[str, str]:
    """Returns settings with the same meaning, for a level that runs with the Lua shortcuts."""
    if len(settings) < _LEAST_KEYS or "prelude.reference" in settings:
        return settings
    if not (known := _known.get(id(settings))):
        if len(_known) >= _MOST_KEPT:
            _known.clear()
        known = _known[id(settings)] = settings, _chunk(settings)
    rest = {key: value for key, value in settings.items() if not key.startswith(_PACKED)}
    return rest | {"prelude.packed": known[1]}


def _chunk(settings: Mapping[str, str]) -> str:
    """Equal tables are written once. Keys and values stay text, which Lua converts as usual."""
    root: dict[str, Any] = {}
    for key, value in settings.items():
        if key.startswith(_PACKED):
            *path, last = filter(None, key.split("."))
            table = root
            for part in path:
                table = table.setdefault(part, {})
            table[last] = value
    numbers: dict[str, int] = {}

    def written(value: Any) -> str:
        if isinstance(value, str):
            return '"' + re.sub(r'[\\"\n\r\0]', lambda found: f"\\{ord(found[0]):03}", value) + '"'
        text = ",".join(f"[{written(key)}]={written(item)}" for key, item in value.items())
        return f"t[{numbers.setdefault(text, len(numbers) + 1)}]"

    result = written(root)
    lines = [f"t[{number}]={{{text}}}" for text, number in numbers.items()]
    return "\n".join(["local t={}", *lines, f"return {result}"])
