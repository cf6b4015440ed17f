"""The `Scenario` record, and the official and built-in scenarios."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Final

NOOP: Final = "noop"
RANDOM: Final = "random"
BUILT_IN_NAMES = ("self_play", "one_policy", "focal_majority", "focal_minority")
# The substrates of the Melting Pot contest at NeurIPS 2023.
CONTEST_SUBSTRATES = (
    "allelopathic_harvest__open",
    "clean_up",
    "prisoners_dilemma_in_the_matrix__arena",
    "territory__rooms",
)


class ScenarioError(ValueError):
    """A scenario, a bot or a results file cannot be used. The message says why."""


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A test scenario: a substrate whose seats are split into focal and background ones.

    Attributes:
        name: The scenario's name.
        substrate: The substrate's name.
        roles: Each seat's role.
        is_focal: For each seat, whether the population under test fills it.
        background: For each role, the names or policies that its background seats sample from.
        description: A summary for reports.
        one_policy: Whether all focal seats of a role get the same sampled policy.
        official: Whether it is one of Melting Pot's scenarios.
        substrate_options: The game's parameters that differ from the substrate's own.
        map: The text of a map that replaces the substrate's, or None.
    """

    name: str
    substrate: str
    roles: tuple[str, ...]
    is_focal: tuple[bool, ...]
    background: Mapping[str, Sequence[Any]] = dataclasses.field(default_factory=dict)
    description: str = ""
    one_policy: bool = False
    official: bool = False
    substrate_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    map: str | None = None

    @property
    def game(self) -> tuple[str, Mapping[str, Any], str | None]:
        """The substrate's name, its options and its map."""
        return self.substrate, self.substrate_options, self.map

    @property
    def is_changed(self) -> bool:
        """Whether it is played in a variant of its substrate, which has no official score."""
        return bool(self.substrate_options or self.map)

    @property
    def focal_seats(self) -> list[int]:
        """The indices of the focal seats, in ascending order."""
        return [seat for seat, focal in enumerate(self.is_focal) if focal]

    @property
    def focal_roles(self) -> list[str]:
        """The distinct roles of the focal seats, sorted."""
        return sorted({self.roles[seat] for seat in self.focal_seats})

    @property
    def background_roles(self) -> list[str]:
        """The distinct roles of the background seats, sorted."""
        seats = zip(self.roles, self.is_focal, strict=True)
        return sorted({role for role, focal in seats if not focal})


def official_scenarios(configs: Mapping[str, Any]) -> dict[str, Scenario]:
    """Converts Melting Pot's SCENARIO_CONFIGS to scenarios, by name."""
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
    """Builds the scenarios that every substrate has. They need no download."""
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
