"""The game between preferences, as measured while the diverse partners train."""

import collections
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from substrates_rl.leagues.diverse.bonuses import Pair, Tally
from substrates_rl.leagues.diverse.preferences import Preferences

_MEMORY_STEPS = 300_000  # Of the moving sums, in agent steps.
_DOUBT_STEPS = 20_000  # A reward rate from fewer steps is drawn well towards the mean.


class Payoffs:
    """For a player's preferences and another's, moving sums of its steps and its rewards."""

    def __init__(self, state: Iterable[Sequence[Any]] = ()) -> None:
        self._sums: dict[Pair, np.ndarray] = {pair: np.array(sums) for pair, sums in state}

    def state(self) -> list[tuple[Pair, list[float]]]:
        return [(pair, sums.tolist()) for pair, sums in self._sums.items()]

    def add(self, tallies: Sequence[Tally]) -> None:
        decay = math.exp(-sum(tally.steps for tally in tallies) / _MEMORY_STEPS)
        for sums in self._sums.values():
            sums *= decay
        for tally in tallies:
            for column, amounts in enumerate((tally.together, tally.earned)):
                for pair, amount in amounts.items():
                    self._sums.setdefault(pair, np.zeros(2))[column] += amount

    def benefits(self) -> dict[Preferences, float]:
        """Returns how much more than usual a player earns, each step, beside each preferences."""
        beside = collections.defaultdict[Preferences, np.ndarray](lambda: np.zeros(2))
        for (_, other), sums in self._sums.items():
            beside[other] += sums
        return _excesses(beside)

    def best_responses(self) -> dict[Preferences, Preferences]:
        """Returns, for another's preferences, those with which a player earns most."""
        beside = collections.defaultdict[Preferences, dict[Preferences, np.ndarray]](dict)
        for (player, other), sums in self._sums.items():
            beside[other][player] = sums
        excesses = {other: _excesses(by_player) for other, by_player in beside.items()}
        return {other: max(gains, key=gains.__getitem__) for other, gains in excesses.items()}


def _excesses(sums: dict[Preferences, np.ndarray]) -> dict[Preferences, float]:
    steps, rewards = sum(sums.values(), np.zeros(2))
    mean = rewards / max(steps, 1)
    return {key: (paid - mean * n) / (n + _DOUBT_STEPS) for key, (n, paid) in sums.items()}
