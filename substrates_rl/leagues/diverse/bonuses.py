"""What events pay to partners in training. No list of events, or of their scales, is needed."""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from substrates_rl.config.league import PartnerStyle
from substrates_rl.engine.events import event_name
from substrates_rl.leagues.diverse.preferences import KIND, PREFERENCES, Preferences

_MEMORY_STEPS = 100_000  # Of the moving sums, in agent steps.
_RAREST = 1 / 2000  # Rewards that are rarer than this, per step, do not make events cheaper.


Pair = tuple[Preferences, Preferences]  # A player's, and another's.


def _sums() -> dict[Pair, float]:
    return collections.defaultdict(float)


@dataclasses.dataclass
class Tally:
    """What happened to the learning seats of one environment, in one rollout."""

    steps: int = 0
    rewards: int = 0  # The number that were not 0.
    magnitude: float = 0.0  # The sum of their absolute values.
    kinds: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    is_zero_sum: bool = True  # Each step's rewards added up to 0.
    liked: int = 0  # The events whose player liked their kind.
    disliked: int = 0
    together: dict[Pair, float] = dataclasses.field(default_factory=_sums)  # Steps.
    earned: dict[Pair, float] = dataclasses.field(default_factory=_sums)  # Without bonuses.


class SeatStep(NamedTuple):
    """What happened to one seat in one step."""

    seat: int
    events: Sequence[tuple[str, float]]  # Their names, and its liking for each one's kind.
    is_rewarded: bool  # Its reward from the substrate is not 0.
    angle: float  # Its social value orientation, in right angles.


class Prices(NamedTuple):
    """The units of the bonuses."""

    reward: float  # The mean size of the substrate's rewards that are not 0.
    events: Mapping[str, float]  # By name.


@dataclasses.dataclass
class EventRates:
    """Moving sums of the tallies.

    Attributes:
        events: By name, with all of an event's kinds together.
        kinds: Those that a partner can like, in the order of the preferences' elements from 1.
    """

    steps: float = 0.0
    rewards: float = 0.0
    magnitude: float = 0.0
    events: dict[str, float] = dataclasses.field(default_factory=dict)
    kinds: list[str] = dataclasses.field(default_factory=list)
    is_zero_sum: bool = True

    def add(self, tallies: Sequence[Tally]) -> None:
        steps = sum(tally.steps for tally in tallies)
        decay = math.exp(-steps / _MEMORY_STEPS)
        self.steps = decay * self.steps + steps
        self.rewards = decay * self.rewards + sum(tally.rewards for tally in tallies)
        self.magnitude = decay * self.magnitude + sum(tally.magnitude for tally in tallies)
        self.is_zero_sum &= all(tally.is_zero_sum for tally in tallies)
        self.events = {name: decay * count for name, count in self.events.items()}
        counts = sum((tally.kinds for tally in tallies), collections.Counter[str]())
        for kind, count in sorted(counts.items()):
            self.events[event_name(kind)] = self.events.get(event_name(kind), 0) + count
        self.kinds = [*self.kinds, *sorted(counts.keys() - self.kinds)][: PREFERENCES - 1]

    def counts(self) -> dict[str, float]:
        """Returns, for each of `kinds`, how common its event is. None is 0."""
        return {kind: 1 + self.events[event_name(kind)] for kind in self.kinds}

    def prices(self) -> Prices:
        """An event is worth a typical reward, or less if it is commoner than rewards are."""
        typical = self.magnitude / self.rewards if self.rewards else 1.0
        rewards = max(self.rewards, _RAREST * self.steps)
        events = {name: typical * rewards / max(n, rewards) for name, n in self.events.items()}
        return Prices(typical, events)


class Bonuses:
    """Pays the partners of one episode for its events, and for taking part in its rewards.

    A bonus shrinks with each repeat of its event, until the substrate next rewards the
    seat. So going on to a reward pays more than repeating one event. A fine does not shrink.
    """

    def __init__(self, style: PartnerStyle) -> None:
        self._style = style
        self._repeats = collections.defaultdict[int, collections.Counter[str]](collections.Counter)

    def pay(self, step: SeatStep, prices: Prices, strength: float) -> float:
        """The bonus for exploring ends as the preferences' `strength` goes from 0 to 1."""
        style, repeats, total = self._style, self._repeats[step.seat], 0.0
        for name, liking in step.events:
            exploration = 0.0 if name.endswith(".target") else style.exploration_bonus
            weight = (1 - strength) * exploration + style.event_bonus * liking
            if weight > 0:
                weight *= style.bonus_decay ** repeats[name]
                repeats[name] += 1
            total += weight * prices.events.get(name, 0)
        if step.is_rewarded:
            repeats.clear()
            # In full, this bonus would outweigh kindness, or a dislike of what brought the reward.
            is_averse = any(liking < 0 for _, liking in step.events)
            share = min(1 - strength * is_averse, max(1 - step.angle / KIND, 0))
            total += share * style.reward_bonus * prices.reward
        return total
