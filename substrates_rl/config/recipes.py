"""The recipes that ship with the package: settings found to learn well on a substrate."""

import fnmatch
import functools
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any, NamedTuple

from substrates_rl._util.nesting import merge
from substrates_rl.config.settings import Settings
from substrates_rl.errors import unknown_name

AUTO = "auto"


class Recipe(NamedTuple):
    name: str
    description: str
    suits: list[str]  # Glob patterns of the substrates for which `auto` selects it.
    values: dict[str, Any]  # As in a config file.


@functools.cache
def recipes() -> dict[str, Recipe]:
    text = resources.files(__package__).joinpath("recipes.toml").read_text("utf-8")
    return parse_recipes(text, {})


def parse_recipes(text: str, earlier: Mapping[str, Recipe]) -> dict[str, Recipe]:
    """Returns the `earlier` recipes, followed by those in `text`, which may extend them."""
    found = dict(earlier)
    for name, values in tomllib.loads(text).items():
        description, suits = values.pop("description"), values.pop("suits", [])
        base = found[values.pop("extends")].values if "extends" in values else {}
        found[name] = Recipe(name, description, suits, merge(base, values))
    return found


def best_recipe(known: dict[str, Recipe], substrate: Any) -> Recipe:
    """Returns the last recipe that suits `substrate`, which is the most specific one."""
    return next(
        recipe
        for recipe in reversed(known.values())
        if any(fnmatch.fnmatchcase(_plain(substrate), pattern) for pattern in recipe.suits)
    )


def find_recipe(name: str, substrate: Any) -> Recipe:
    key, known = _plain(name), recipes()
    if key == AUTO:
        return best_recipe(known, substrate)
    if key not in known:
        raise unknown_name(
            "recipe", name, [*known, AUTO], "`substrates-rl list recipes` shows them all."
        )
    return known[key]


def over_recipe(values: dict[str, Any], default_substrate: str) -> dict[str, Any]:
    """Merges a config's values over those of the recipe that they name.

    The recipe's name is dropped, so that later changes to the recipe do not affect a stored config.
    """
    given: dict[str, Any] = {
        key: value.model_dump(exclude_unset=True) if isinstance(value, Settings) else value
        for key, value in values.items()
    }
    base = dict(find_recipe(given.pop("recipe"), given.get("substrate", default_substrate)).values)
    if _plain(given.get("algorithm")) in ("dqn", "sac", "td3"):
        for key in ("ppo", "advantage", "advantage_options"):
            base.pop(key, None)
    for key in ("reward", "league", "advantage"):
        if key in given and _plain(given[key]) != base.get(key):
            base.pop(f"{key}_options", None)
    if given.get("steps") or given.get("seconds"):
        base.pop("steps", None)
    return merge(base, given)


def _plain(name: Any) -> str:
    return str(name).strip().lower()
