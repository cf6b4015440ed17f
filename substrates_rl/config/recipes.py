"""The recipes that ship with the package: settings found to learn well on a substrate."""

import fnmatch
import functools
import tomllib
from collections.abc import Mapping
from importlib import resources
from typing import Any, NamedTuple

from substrates_rl._util.nesting import flattened, merge
from substrates_rl.config.settings import INCIDENTAL, Settings
from substrates_rl.errors import InputError, unknown_name

AUTO, BASIC, ZOO = "auto", "basic", "zoo"
_FILES = {BASIC: "recipes.toml", ZOO: "zoo_recipes.toml"}
# A zoo recipe's parts depend on each other, so with any other key `auto` is the basic recipe.
FREE_KEYS = frozenset({*INCIDENTAL, "recipe", "substrate", "steps", "seconds", "out"})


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
        text = resources.files(__package__).joinpath(file).read_text("utf-8")
        for name, values in tomllib.loads(text).items():
            description, suits = values.pop("description"), values.pop("suits", [])
            base = found[values.pop("extends")].values if "extends" in values else {}
            found[name] = Recipe(name, description, suits, merge(base, values), kind)
    return found


def _best_recipe(kind: str, substrate: Any) -> Recipe | None:
    """Returns the last recipe that suits `substrate`, which is the most specific one."""
    name = _plain(substrate)
    if kind == ZOO and not name.isidentifier():  # A user's file may be named like a substrate.
        return None
    for recipe in reversed(recipes().values()):
        if recipe.kind == kind and any(fnmatch.fnmatchcase(name, own) for own in recipe.suits):
            return recipe
    return None


def has_zoo_recipe(substrate: Any) -> bool:
    return _best_recipe(ZOO, substrate) is not None


def auto_kind(substrate: Any, values: Mapping[str, Any]) -> str:
    """Returns the kind of recipe that `auto` is in a config that sets `values`."""
    return ZOO if has_zoo_recipe(substrate) and not first_tied_key(values) else BASIC


def find_recipe(name: str, substrate: Any, values: Mapping[str, Any] | None = None) -> Recipe:
    """`values` are those that the config sets itself."""
    key, known = _plain(name), recipes()
    if key == AUTO:
        key = auto_kind(substrate, values or {})
    if key not in (*known, *_FILES):
        hint = "`substrates-rl list recipes` shows them all."
        raise unknown_name("recipe", name, [*known, AUTO, *_FILES], hint)
    if recipe := known.get(key) or _best_recipe(key, substrate):
        return recipe
    raise InputError(
        f"the zoo has recipes only for Melting Pot's own substrates, and {substrate!r} is none of "
        "them. See `substrates-rl list`, or use --recipe basic."
    )


def is_auto(values: Mapping[str, Any]) -> bool:
    return _plain(values.get("recipe")) == AUTO


def first_tied_key(values: Mapping[str, Any]) -> str | None:
    """Returns a key of a config's values with which `auto` is not the zoo's recipe, or None."""
    tied = {key: value for key, value in values.items() if key not in FREE_KEYS}
    return min(flattened(tied) or tied, default=None)


def over_recipe(values: dict[str, Any], default_substrate: str) -> dict[str, Any]:
    """Merges a config's values over those of the recipe that they name.

    The recipe's name is dropped, so that later changes to the recipe do not affect a stored config.
    """
    given: dict[str, Any] = {
        key: value.model_dump(exclude_unset=True) if isinstance(value, Settings) else value
        for key, value in values.items()
    }
    recipe = find_recipe(given.pop("recipe"), given.get("substrate", default_substrate), values)
    base = dict(recipe.values)
    if recipe.kind == ZOO and len(recipe.suits) == 1 and recipe.suits[0].isidentifier():
        base["substrate"] = recipe.suits[0]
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
