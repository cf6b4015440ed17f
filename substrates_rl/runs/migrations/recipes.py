"""Finds what recipes and defaults meant when a stored run or sweep was started."""

import contextlib
from collections.abc import Mapping
from typing import Any

from substrates_rl._util.nesting import flattened
from substrates_rl.config.recipes import AUTO, BASIC, ZOO, is_auto
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError


def recipe_as_trained(values: Mapping[str, Any], stored: Config) -> Any:
    """Returns the meaning of `auto` that is nearest to the stored settings, or any other recipe.

    Release 0.1.0 took the basic recipe for it, and 0.2.0 either that or the zoo's.
    """
    if not is_auto(values):
        return values.get("recipe")
    kept, differences = flattened(stored.as_dict()), {}
    for recipe in (AUTO, ZOO, BASIC):
        with contextlib.suppress(InputError):
            config = Config(**{"substrate": stored.substrate, **values, "recipe": recipe})
            wanted = flattened(config.as_dict())
            differences[recipe] = sum(kept.get(key) != value for key, value in wanted.items())
    return min(differences, key=differences.__getitem__, default=AUTO)


def defaults_as_trained(config: Config, stored: Config) -> Config:
    """In release 0.1.0, SAC's targets took five steps unless a config said otherwise."""
    has_former_default = config.algorithm == "sac" and stored.replay.n_steps == 5
    if has_former_default and "n_steps" not in config.replay.model_fields_set:
        return config.replace(replay={"n_steps": 5})
    return config
