"""What a scenario fixes."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

NOOP = "noop"
RANDOM = "random"
BUILT_IN_NAMES = ("self_play", "one_policy", "focal_majority", "focal_minority")


class ScenarioError(ValueError):
    """A scenario, a bot or a results file cannot be used. The message says why."""


@dataclasses.dataclass(frozen=True)
class Scenario:
    name: str
    substrate: str
    roles: tuple[str, ...]  # One for each seat.
    is_focal: tuple[bool, ...]
    # For each role, what its background seats draw from: names, or policies themselves.
    background: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    description: str = ""
    one_policy: bool = False  # The focal seats of a role all get the same draw.
    official: bool = False

    @property
    def focal_seats(self) -> list[int]:
        return [seat for seat, focal in enumerate(self.is_focal) if focal]

    @property
    def focal_roles(self) -> list[str]:
        return sorted({self.roles[seat] for seat in self.focal_seats})

    @property
    def background_roles(self) -> list[str]:
        seats = zip(self.roles, self.is_focal, strict=True)
        return sorted({role for role, focal in seats if not focal})


def official_scenarios(configs: Mapping[str, Any]) -> dict[str, Scenario]:
    """From Melting Pot's SCENARIO_CONFIGS."""
    return {
        name: Scenario(
            name,
            config.substrate,
            config.roles,
            config.is_focal,
            {
                role: sorted(NOOP if bot == "noop_bot" else bot for bot in bots)
                for role, bots in config.bots_by_role.items()
            },
            config.description,
            official=True,
        )
        for name, config in configs.items()
    }


def built_in_scenarios(substrate: str, roles: tuple[str, ...]) -> dict[str, Scenario]:
    """The scenarios that every substrate has, and that need no download."""
    seats = len(roles)
    everyone = (True,) * seats
    # A quarter of the seats, spread from the first to the last so that they span the roles.
    count = max(1, seats // 4)
    few = {i * (seats - 1) // max(1, count - 1) for i in range(count)}
    minority = tuple(seat in few for seat in range(seats))
    majority = tuple(not focal for focal in minority) if seats > 1 else everyone
    randoms = dict.fromkeys(roles, (RANDOM,))
    variants: tuple[tuple[Any, ...], ...] = (
        (everyone, {}, "each seat draws a focal policy", False),
        (everyone, {}, "one focal policy fills all seats of a role", True),
        (majority, randoms, "focal agents are visited by random players", False),
        (minority, randoms, "focal agents visit random players", False),
    )
    named = zip(BUILT_IN_NAMES, variants, strict=True)
    return {name: Scenario(name, substrate, roles, *variant) for name, variant in named}
