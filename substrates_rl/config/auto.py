"""Chooses between the two meanings of `recipe = "auto"`: the zoo's recipe, and the basic one.

In release 0.1.0 it was always the basic one, and runs and sweeps that it stored must resume.
"""

from substrates_rl._util.nesting import flattened
from substrates_rl.config.recipes import AUTO, BASIC, ZOO, has_zoo_recipe
from substrates_rl.config.schema import Config, with_basic_recipe


def as_trained(config: Config, stored: Config) -> Config:
    """Returns `config` with the meaning of `auto` that is nearer to a stored run's settings."""
    if (basic := with_basic_recipe(config)) is config:
        return config
    kept = flattened(stored.as_dict())

    def differences(own: Config) -> int:
        values = flattened(own.model_dump(mode="json", exclude_unset=True))
        return sum(kept.get(key) != value for key, value in values.items())

    return min(config, basic, key=differences)


def trained_kind(stored: Config) -> str:
    """Returns the recipe that `auto` stands for when a stored run resumes."""
    config = Config(recipe=AUTO, substrate=stored.substrate)
    is_zoo = has_zoo_recipe(stored.substrate) and as_trained(config, stored) is config
    return ZOO if is_zoo else BASIC
