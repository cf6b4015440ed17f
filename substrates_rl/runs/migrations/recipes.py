"""Finds what a config's values meant when a stored run or sweep was started with them."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from substrates_rl._util.nesting import flattened
from substrates_rl.config.overriding import overridden
from substrates_rl.config.recipes import AUTO, BASIC, ZOO, is_auto
from substrates_rl.config.reward_list import listed
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.runs.migrations.configs import shaping_terms


class Reading(NamedTuple):
    """A way to read the values.

    Attributes:
        auto: What `recipe = "auto"` means. Release 0.1.0 took the basic recipe for it, and 0.2.0
            either that or the zoo's.
        keeps_shaping: Up to 0.2.0, a `reward` left the shaping of the recipe or the run in place.
        skips_shaping: Up to 0.2.0, a `[shaping]` table with no bonus was accepted.
    """

    auto: str = AUTO
    keeps_shaping: bool = False
    skips_shaping: bool = False

    def of(self, values: Mapping[str, Any], run: Config | None = None) -> dict[str, Any]:
        """Spells `values` so that they have this meaning today."""
        spelled = dict(values) | ({"recipe": self.auto} if is_auto(values) else {})
        if self.skips_shaping:
            spelled.pop("shaping", None)
        if spelled.get("recipe"):
            substrate = spelled.get("substrate", (run or Config()).substrate)
            run = Config(substrate=substrate, recipe=spelled["recipe"])
        if not (self.keeps_shaping and run and "reward" in spelled):
            return spelled
        terms, given = shaping_terms(run.as_dict()), listed(spelled["reward"])
        if "event_bonus" in given and "event_bonus" in terms:
            terms = {"event_bonus_2": terms.pop("event_bonus")} | terms
        if not terms:
            return spelled
        return overridden(spelled, {"reward": [*given, *terms], "reward_options": terms})


def reading_of(values: Mapping[str, Any], stored: Config, is_earlier: bool = True) -> Reading:
    """Returns the reading that is nearest to the stored settings, and today's if it is as near."""
    kept, differences = flattened(stored.as_dict()), {}
    recipes = (AUTO, ZOO, BASIC) if is_auto(values) else (AUTO,)
    habits = [(), (True, False), (False, True)] if is_earlier else [()]
    for reading in (Reading(recipe, *habit) for recipe in recipes for habit in habits):
        with contextlib.suppress(InputError):
            config = Config(**{"substrate": stored.substrate, **reading.of(values, stored)})
            wanted = flattened(config.as_dict())
            differences[reading] = sum(kept.get(key) != value for key, value in wanted.items())
    return min(differences, key=differences.__getitem__, default=Reading())


def defaults_as_trained(config: Config, stored: Config) -> Config:
    """In release 0.1.0, SAC's targets took five steps unless a config said otherwise."""
    has_former_default = config.algorithm == "sac" and stored.replay.n_steps == 5
    if has_former_default and "n_steps" not in config.replay.model_fields_set:
        return config.replace(replay={"n_steps": 5})
    return config
