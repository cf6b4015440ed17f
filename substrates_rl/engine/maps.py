"""Finds mistakes in a level's map, from the engine's flat settings."""

import collections
import re
from collections.abc import Mapping

_MAP = "simulation.map"
_CHARACTER = re.compile(r"simulation\.charPrefabMap\.(.)(?:$|\.list\.)", re.S)
_PREFAB = re.compile(r"simulation\.prefabs\.([^.]+)\.(.*)")


def prefabs_by_character(settings: Mapping[str, str]) -> dict[str, set[str]]:
    found = collections.defaultdict(set)
    for key, value in settings.items():
        if (match := _CHARACTER.match(key)) and not key.endswith(".type"):
            found[match[1]].add(value)
    return dict(found)


def unknown_characters(settings: Mapping[str, str]) -> list[str]:
    """Describes each character of the map that the engine would ignore, with its first place."""
    return first_places(settings.get(_MAP, ""), {" ", *prefabs_by_character(settings)})


def first_places(text: str, known: set[str]) -> list[str]:
    """Describes each character of a map that is not `known`, with its first place."""
    found = {}
    for row, line in enumerate(text.lstrip("\n").split("\n"), 1):
        for column, character in enumerate(line, 1):
            if character not in known and character not in found:
                found[character] = f"{character!r} (row {row}, column {column})"
    return list(found.values())


def missing_prefabs(settings: Mapping[str, str]) -> list[str]:
    """Describes each prefab that a character of the map refers to, and that does not exist."""
    defined = {match[1] for key in settings if (match := _PREFAB.match(key))}
    return [
        f"{character!r} stands for the prefab {name!r}"
        for character, names in prefabs_by_character(settings).items()
        for name in sorted(names - defined)
        if character in settings.get(_MAP, "")
    ]


def spawn_shortages(settings: Mapping[str, str]) -> list[str]:
    """Describes each spawn group that has fewer points on the map than its players need."""
    avatars = {key: x for key, x in settings.items() if key.startswith("simulation.gameObjects.")}
    needs = collections.Counter(x for key, x in avatars.items() if key.endswith(".spawnGroup"))
    for key, group in avatars.items():
        if key.endswith(".postInitialSpawnGroup") and group != "_DEFAULT":
            needs[group] = max(needs[group], 1)
    shortages = []
    for group, needed in needs.items():
        prefabs = {
            match[1]
            for key, value in settings.items()
            if value == group and (match := _PREFAB.match(key)) and ".groups." in match[2]
        }
        characters = [c for c, names in prefabs_by_character(settings).items() if names & prefabs]
        if (count := sum(map(settings.get(_MAP, "").count, characters))) < needed:
            drawn = " or ".join(map(repr, characters)) or "no character gives one"
            shortages.append(
                f"the group {group!r} ({drawn}) needs {needed}, and the map has {count}"
            )
    return shortages
