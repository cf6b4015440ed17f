"""The `[shaping]` table: aids to exploration, which fade as training goes on."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import pydantic

from substrates_rl._util.nesting import flattened
from substrates_rl.config.schedule import linear_schedule
from substrates_rl.config.settings import Settings, setting
from substrates_rl.errors import InputError


def _by_event(hints: Any) -> Any:
    """TOML and flags turn `zap.source` into a table within a table."""
    hints = flattened(dict(hints)) if isinstance(hints, Mapping) else hints
    for name in hints if isinstance(hints, dict) else ():
        if not all(":" in own for own in name.split("/")[1:]):
            raise InputError(f"a hint is for EVENT, or EVENT/FIELD:VALUE, unlike {name!r}.")
    return hints


class ShapingSettings(Settings):
    table: ClassVar[str] = "shaping"

    hints: Annotated[dict[str, float], pydantic.BeforeValidator(_by_event)] = setting(
        {}, "a bonus for each of these events"
    )
    novelty: float = setting(0.0, "the bonus for a kind of event that a player has not had lately")
    roaming: float = setting(0.0, "the bonus for a cell that a player has not been in lately")
    approach: float = setting(0.0, "the bonus for each step towards the nearest other player")
    stock: tuple[float, ...] = setting((), "the worth of each item in INVENTORY")
    until: float = setting(0.8, "share of the budget at which they have faded", gt=0, le=1)
    remainder: float = setting(0.0, "the share of them that never fades", ge=0, le=1)
    mix: float = setting(0.0, "the share of each hint that all the players divide", ge=0, le=1)

    @property
    def is_used(self) -> bool:
        return any((self.hints, self.novelty, self.roaming, self.approach, self.stock))

    def weight(self, share_done: float) -> float:
        """Returns 1 up to half of `until`, and then falls linearly to `remainder`."""
        return linear_schedule(1, self.remainder, 2 * share_done / self.until - 1)
