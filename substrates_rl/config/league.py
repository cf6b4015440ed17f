"""The `league_options` of the built-in leagues."""

from typing import ClassVar

from substrates_rl.config.settings import Count, Settings, setting


class LeagueOptions(Settings):
    table: ClassVar[str] = "league_options"

    self_play: float = setting(0.2, "share of episodes in which every seat learns", ge=0, le=1)
    past: float = setting(1.0, "weight of all the run's snapshots in the draw", ge=0)
    idle: float = setting(0.15, "weight of the idle player", ge=0)
    random: float = setting(0.15, "weight of the random player", ge=0)
    pool_size: Count = setting(8, "the most snapshots in the pool", ge=2, le=256)
    snapshot_steps: Count = setting(100_000, "the fewest agent steps between two snapshots")


class DiverseOptions(LeagueOptions):
    self_play: float = setting(0.1, "share of episodes in which every seat learns", ge=0, le=1)
    past: float = setting(0.15, "weight of all the run's snapshots in the draw", ge=0)
    idle: float = setting(0.05, "weight of the idle player", ge=0)
    random: float = setting(0.05, "weight of the random player", ge=0)
    partners: Count = setting(48, "the number of diverse partners", le=1024)
    partner_steps: Count | None = setting(
        None, "agent steps that train the partners; left out, partner_share of the budget"
    )
    partner_share: float = setting(0.4, "share of the budget that trains them", gt=0, lt=1)
    first_orientation: float = setting(
        60.0, "the learner starts as the partner with this orientation, in degrees", ge=-90, le=90
    )
    tastes: float = setting(0.6, "share of partners that have tastes for an event", ge=0, le=1)
    curiosity: float = setting(0.3, "the bonus for any event, while partners explore", ge=0)
    zeal: float = setting(2.0, "the bonus for being rewarded, whatever the amount", ge=0)
    taste: float = setting(2.5, "the bonus for a favourite event, and the fine for others", ge=0)
    decay: float = setting(0.8, "the factor by which each repeat shrinks a bonus", ge=0, le=1)
    reciprocators: float = setting(0.5, "share of partners that switch when harmed", ge=0, le=1)
    switchers: float = setting(0.15, "share of the others that switch on a timer", ge=0, le=1)
    advice: float = setting(
        0.0, "weight of the loss for acting unlike the best response to the partner", ge=0
    )
    final_advice: float = setting(0.0, "that weight at the end of the budget", ge=0)
    prediction_cost: float = setting(
        0.5, "weight of the loss for predicting the others' preferences", ge=0
    )
