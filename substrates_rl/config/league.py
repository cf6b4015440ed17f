"""The `league_options` of the built-in leagues."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

import pydantic

from substrates_rl.config.schedule import Steps
from substrates_rl.config.settings import Count, Settings, setting
from substrates_rl.errors import unknown_name


class LeagueOptions(Settings):
    table: ClassVar[str] = "league_options"

    self_play: float = setting(0.2, "share of episodes in which every seat learns", ge=0, le=1)
    past: float = setting(1.0, "weight of all the run's snapshots in the draw", ge=0)
    idle: float = setting(0.15, "weight of the idle player", ge=0)
    random: float = setting(0.15, "weight of the random player", ge=0)
    pool_size: Count = setting(8, "the most snapshots in the pool", ge=2, le=256)
    snapshot_steps: Count = setting(100_000, "the fewest agent steps between two snapshots")


class PartnerStyle(Settings):
    """What diverse partners are like, and how they are trained."""

    table: ClassVar[str] = "league_options.style"

    specialists: float = setting(0.6, "share of partners that prefer an event", ge=0, le=1)
    reciprocators: float = setting(0.5, "share of partners that switch when harmed", ge=0, le=1)
    switchers: float = setting(0.15, "share of the others that switch on a timer", ge=0, le=1)
    event_bonus: float = setting(
        2.5, "the bonus for a preferred event, and the fine for others", ge=0
    )
    exploration_bonus: float = setting(
        0.3, "the bonus for any event, early in their training", ge=0
    )
    reward_bonus: float = setting(2.0, "the bonus for being rewarded, whatever the amount", ge=0)
    bonus_decay: float = setting(0.8, "the factor by which each repeat shrinks a bonus", ge=0, le=1)
    prediction_cost: float = setting(
        0.5, "weight of the loss for predicting the others' preferences", ge=0
    )


STYLES: dict[str, dict[str, float]] = {
    "mixed": {},
    "steady": {
        "specialists": 0.95,
        "reciprocators": 0.1,
        "switchers": 0.2,
        "event_bonus": 6,
        "reward_bonus": 1.5,
        "bonus_decay": 0.88,
    },
    "reciprocating": {
        "specialists": 0.95,
        "reciprocators": 0.4,
        "switchers": 0.3,
        "event_bonus": 6,
        "bonus_decay": 0.7,
    },
}


def as_style(style: Any) -> PartnerStyle:
    if isinstance(style, PartnerStyle | Mapping):
        return PartnerStyle(**style) if isinstance(style, Mapping) else style
    if (name := str(style).strip().lower()) not in STYLES:
        raise unknown_name("league_options.style", str(style), STYLES)
    return PartnerStyle(**STYLES[name])


class DiverseOptions(LeagueOptions):
    self_play: float = setting(0.1, "share of episodes in which every seat learns", ge=0, le=1)
    past: float = setting(0.15, "weight of all the run's snapshots in the draw", ge=0)
    idle: float = setting(0.05, "weight of the idle player", ge=0)
    random: float = setting(0.05, "weight of the random player", ge=0)
    partners: Count = setting(48, "the number of diverse partners", le=1024)
    partner_steps: Steps = setting(
        0.4, "the share of the budget, the steps or the seconds that train them"
    )
    style: Annotated[PartnerStyle, pydantic.BeforeValidator(as_style)] = setting(
        PartnerStyle(), "mixed, steady, reciprocating, or a table"
    )
    first_orientation: float = setting(
        60.0, "the learner starts as the partner with this orientation, in degrees", ge=-90, le=90
    )
    advice: float = setting(
        0.0, "weight of the loss for acting unlike the best response to the partner", ge=0
    )
    final_advice: float = setting(0.0, "that weight at the end of the budget", ge=0)
