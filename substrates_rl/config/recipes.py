"""The recipes that ship with the package: settings found to learn well on a substrate."""

import fnmatch
import functools
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any, NamedTuple

from substrates_rl import plugins
from substrates_rl.config.guard import CELLS, VIEW_OF_ENCODER
from substrates_rl.config.overriding import overridden
from substrates_rl.errors import InputError, unknown_name

AUTO, BASIC, ZOO = "auto", "basic", "zoo"
_FILES = {BASIC: "config/recipes.toml", ZOO: "zoo/recipes.toml"}


class Recipe(NamedTuple):
    name: str
    description: str
    suits: list[str]  # Glob patterns of the substrates for which its kind selects it.
    values: dict[str, Any]  # As in a config file.
    kind: str = BASIC


@functools.cache
def recipes() -> dict[str, Recipe]:
    found: dict[str, Recipe] = {}
    for kind, file in _FILES.items():
        text = resources.files("substrates_rl").joinpath(file).read_text("utf-8")
        for name, values in tomllib.loads(text).items():
            description, suits = values.pop("description"), values.pop("suits", [])
            base = found[values.pop("extends")].values if "extends" in values else {}
            found[name] = Recipe(name, description, suits, overridden(base, values), kind)
    return found


def _best_recipe(kind: str, substrate: Any) -> Recipe | None:
    """Returns the last recipe that suits `substrate`, which is the most specific one."""
    name = _plain(substrate)
    if kind == ZOO and not name.isidentifier():  # A user's file may be named like a substrate.
        return None
    for recipe in reversed(recipes().values()):
        if recipe.kind == kind and any(fnmatch.fnmatchcase(name, glob) for glob in recipe.suits):
            return recipe
    return None


def find_recipe(name: str, substrate: Any) -> Recipe:
    key, known = _plain(name), recipes()
    if key not in (*known, *_FILES):
        hint = "`substrates-rl list recipes` shows them all."
        raise unknown_name("recipe", name, [*known, *_FILES], hint)
    if recipe := known.get(key) or _best_recipe(key, substrate):
        return recipe
    raise InputError(
        f"the zoo has recipes only for Melting Pot's own substrates, and {substrate!r} is none of "
        "them. See `substrates-rl list`, or use --recipe auto."
    )


def is_auto(values: Mapping[str, Any]) -> bool:
    return _plain(values.get("recipe")) == AUTO


def over_recipe(values: dict[str, Any], default_substrate: str) -> dict[str, Any]:
    """Merges a config's values over those of the recipe that they name.

    The recipe's name is dropped, so that later changes to the recipe do not affect a stored config.
    """
    given = dict(values)
    recipe = find_recipe(given.pop("recipe"), given.get("substrate", default_substrate))
    base = dict(recipe.values)
    if recipe.kind == ZOO and len(recipe.suits) == 1 and recipe.suits[0].isidentifier():
        base["substrate"] = recipe.suits[0]
    if _plain(given.get("algorithm")) in ("dqn", "sac", "td3"):
        for key in ("ppo", "advantage", "advantage_options"):
            base.pop(key, None)
    if given.get("steps") or given.get("seconds"):
        base.pop("steps", None)
    if _in_table(given, "observation", "observe"):
        base.pop("observe_reward", None)
    elif (encoder := _in_table(given, "network", "encoder")) and "observation" in base:
        view = VIEW_OF_ENCODER.get(_plain(plugins.as_reference(encoder)), "RGB")
        keys = [view if key == CELLS else key for key in base["observation"]["observe"]]
        base["observation"] = {"observe": keys}
    return overridden(base, given)


def _in_table(values: Mapping[str, Any], table: str, key: str) -> Any:
    return values[table].get(key) if isinstance(values.get(table), Mapping) else None


def _plain(name: Any) -> str:
    return str(name).strip().lower()
