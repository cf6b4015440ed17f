"""The preferences of diverse partners: what they can be about, how they are drawn, what they pay.

Preferences are a vector. Element 0 is the social value orientation (McKee et al., 2020), in right
angles. Each later one is a liking, from -1 to 1, for one kind of event (after Yu et al., 2023).
"""

import collections
import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.events import event_name
from substrates_rl.leagues.partners import Conduct

PREFERENCES = 24
_RAREST = 1 / 200  # Events and rewards that are rarer than this, per step, pay no more for it.
_MEMORY_STEPS = 100_000  # Of the rates' moving average, in agent steps.
_ANGLES = (-0.5, 0.0, 0.0, 0.5, 0.5, 1.0)  # Competitive, selfish, prosocial and altruistic.
_KIND, _HOSTILE = 0.67, -0.5  # A reciprocator's angles.


class Tally(NamedTuple):
    """What happened to the learning seats of one environment, in one rollout."""

    steps: int
    rewards: int  # The number that were not 0.
    magnitude: float  # The sum of their absolute values.
    events: Mapping[str, int]  # By kind.


class Bonus(NamedTuple):
    """One kind of event pays `base + taste * preferences[element]`."""

    base: float
    taste: float
    element: int


@dataclasses.dataclass
class EventRates:
    """Moving sums of the tallies. `events` is in the order of first occurrence."""

    steps: float = 0.0
    rewards: float = 0.0
    magnitude: float = 0.0
    events: dict[str, float] = dataclasses.field(default_factory=dict)

    @property
    def kinds(self) -> list[str]:
        """The kinds that a partner can like, in the order of the preferences' elements from 1."""
        return list(self.events)[: PREFERENCES - 1]

    def add(self, tallies: Sequence[Tally]) -> None:
        steps = sum(tally.steps for tally in tallies)
        decay = math.exp(-steps / _MEMORY_STEPS)
        self.steps = decay * self.steps + steps
        self.rewards = decay * self.rewards + sum(tally.rewards for tally in tallies)
        self.magnitude = decay * self.magnitude + sum(tally.magnitude for tally in tallies)
        counts = sum(
            (collections.Counter(tally.events) for tally in tallies), collections.Counter()
        )
        for kind in dict.fromkeys([*self.events, *sorted(counts)]):
            self.events[kind] = decay * self.events.get(kind, 0) + counts[kind]

    def bonuses(self, options: DiverseOptions) -> dict[str, Bonus]:
        """Prices each kind by its rarity, so that no list of events or of their scales is needed.

        With a weight of 1, all occurrences of an event would add up to as much as the substrate's
        rewards do. An event that partners repeat endlessly thus pays less and less.
        """
        typical = self.magnitude / self.rewards if self.rewards else 1.0
        per_step = typical * max(self.rewards / (self.steps or 1), _RAREST)
        siblings, bonuses = collections.Counter(map(event_name, self.events)), {}
        for index, (kind, count) in enumerate(self.events.items(), 1):
            price = per_step / max(siblings[event_name(kind)] * count / self.steps, _RAREST)
            curiosity = 0.0 if kind.endswith(".target") else options.curiosity
            taste = options.taste if index < PREFERENCES else 0.0
            bonuses[kind] = Bonus(curiosity * price, taste * price, index % PREFERENCES)
        return bonuses


def draw_conduct(
    kinds: Sequence[str], options: DiverseOptions, generator: np.random.Generator
) -> Conduct:
    """Draws a steady partner, one that switches on a timer, or a reciprocator."""
    first, second = (_draw_preferences(kinds, generator) for _ in range(2))
    if generator.random() < options.reciprocators:
        blank = (0.0,) * (PREFERENCES - 1)
        patience, grudge = generator.choice([1, 1, 2, 3]), generator.choice([0, 100, 300])
        return Conduct((_KIND, *blank), (_HOSTILE, *blank), 0, int(patience), int(grudge))
    if generator.random() < options.switchers:
        return Conduct(first, second, switch_step=int(generator.integers(1, 9)) * 100)
    return Conduct(first, first)


def _draw_preferences(kinds: Sequence[str], generator: np.random.Generator) -> tuple[float, ...]:
    """Of an event's kinds one is the favourite, or none. An event of one kind is mostly neutral."""
    preferences, families = np.zeros(PREFERENCES), collections.defaultdict(list)
    preferences[0] = generator.choice(_ANGLES)
    for index, kind in enumerate(kinds, 1):
        families[event_name(kind)].append(index)
    for indices in families.values():
        if len(indices) == 1:
            preferences[indices] = generator.choice([-1, 0, 1], p=[0.15, 0.7, 0.15])
        elif generator.random() < 0.75:
            preferences[indices] = -1
            preferences[generator.choice(indices)] = 1
    return tuple(preferences.tolist())


def describe(conduct: Conduct, kinds: Sequence[str]) -> str:
    def text(preferences: Sequence[float]) -> str:
        likings = dict(zip(kinds, preferences[1:], strict=False))
        liked = [kind for kind, liking in likings.items() if liking > 0]
        named = set(map(event_name, liked))
        disliked = [k for k, liking in likings.items() if liking < 0 and event_name(k) not in named]
        parts = [*(f"+{kind}" for kind in liked), *(f"-{kind}" for kind in disliked)]
        return " ".join([f"{90 * preferences[0]:.0f}°", *parts])

    if conduct.patience:
        end = f"for {conduct.grudge} steps" if conduct.grudge else "for good"
        return f"{text(conduct.first)}, after harm {conduct.patience} {text(conduct.second)} {end}"
    if conduct.switch_step:
        return f"{text(conduct.first)}, from step {conduct.switch_step} {text(conduct.second)}"
    return text(conduct.first)


def others_rewards(rewards: np.ndarray) -> np.ndarray:
    """Returns, for each seat, the mean of the other seats' rewards in one step.

    For a seat that is paid together with some others, the mean is over those alone: in a matrix
    game, that is the one whom it met.
    """
    earners = np.count_nonzero(rewards)
    among = np.where((rewards != 0) & (earners > 1), earners, len(rewards)) - 1
    return (rewards.sum() - rewards) / np.maximum(among, 1)


def is_harmed(rewards: np.ndarray) -> np.ndarray:
    """Returns which seats lost reward in one step, or were paid under half of what another was."""
    return (rewards < 0) | ((rewards > 0) & (rewards < rewards.max() / 2))
