"""A policy written elsewhere, which observes an 11×11 area-pooled view.

substrates-rl evaluate examples/foreign_policy.py:population --substrate commons_harvest__open
"""

import random

import dm_env
import numpy as np

import substrates_rl as srl

FORWARD, LEFT, RIGHT, TURN = 1, 3, 4, 5
OWN_ROW, OWN_COLUMN = 9, 5


class AppleSeeker:
    """Walks towards the nearest apple that is not behind it, and otherwise wanders."""

    def initial_state(self) -> None:
        return None

    def step(self, timestep: dm_env.TimeStep, prev_state: None) -> tuple[int, None]:
        red, _, blue = timestep.observation["RGB"][: OWN_ROW + 1].transpose(2, 0, 1)
        offsets = np.argwhere((red > 150) & (blue < 100)) - (OWN_ROW, OWN_COLUMN)
        if len(offsets) == 0 or random.random() < 0.1:
            return random.choice([FORWARD, FORWARD, TURN]), None
        ahead, aside = min(offsets, key=lambda offset: abs(offset).sum())
        return (FORWARD if ahead else LEFT if aside < 0 else RIGHT), None

    def close(self) -> None:
        pass


def population() -> srl.PolicyPopulation:
    return srl.PolicyPopulation(
        {"apple_seeker": AppleSeeker()}, observation={"sprite_size": 1, "rescale": "area"}
    )
