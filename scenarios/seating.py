"""Assigns policies to seats, by Melting Pot's official protocol."""

import random
from collections.abc import Mapping, Sequence

from scenarios.spec import Scenario


def draw_policies(
    scenario: Scenario,
    focal_by_role: Mapping[str, Sequence[str]],
    seed: int,
    weights: Mapping[str, Sequence[float]] | None = None,
) -> list[str]:
    """Samples a policy for each seat from those of its role, with replacement.

    Focal and background seats use separate random streams, so every population meets the same bots.
    `weights` has, for each role, a weight for each of the background's policies.
    """
    streams = {focal: random.Random(2 * seed + focal) for focal in (False, True)}
    first_draws: dict[str, str] = {}
    names = []
    for role, focal in zip(scenario.roles, scenario.is_focal, strict=True):
        if weights and not focal:
            [name] = streams[focal].choices(scenario.background[role], weights[role])
        else:
            name = streams[focal].choice((focal_by_role if focal else scenario.background)[role])
        names.append(first_draws.setdefault(role, name) if focal and scenario.one_policy else name)
    return names
