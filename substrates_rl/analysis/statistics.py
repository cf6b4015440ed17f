"""Statistics over training seeds, as pure functions."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from scenarios.scoring import Sample, difference_estimate, student_quantile

_LEVEL = 0.05
# By seed: its values in episodes that all seeds share, or one figure from episodes of its own.
BySeed = Sample | Mapping[int, float]


def as_sample(values: BySeed) -> Sample:
    if isinstance(values, Sample):
        return values
    return Sample({seed: [value] for seed, value in values.items()}, shares_episodes=False)


def band(curves: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Computes Student's 95% interval for the mean of curves [seed, point]. One seed has none."""
    if (seeds := len(curves)) < 2:
        return None
    margin = student_quantile(seeds - 1) * curves.std(0, ddof=1) / math.sqrt(seeds)
    return curves.mean(0) - margin, curves.mean(0) + margin


class Difference(NamedTuple):
    mean: float
    paired: dict[int, float]  # By seed. Empty if the two sides have fewer than two in common.
    student: tuple[float, float] | None
    has_enough_seeds: bool  # For a rank test to reach 5%, which needs no spread.

    @property
    def sign(self) -> int | None:
        """1 or -1 for a detectable difference, 0 for none, and None with too little data.

        Without any spread the interval is a point and says nothing, so only the number of seeds
        can decide.
        """
        if self.student is None:
            return None
        low, high = self.student
        if math.isclose(low, high) and self.mean and not self.has_enough_seeds:
            return None
        return int(low > 0) - int(high < 0)


def difference(first: BySeed, second: BySeed) -> Difference:
    """Estimates `first` minus `second`: paired if they share two seeds or more, else unpaired."""
    a, b = as_sample(first).scores(), as_sample(second).scores()
    paired = {seed: a[seed] - b[seed] for seed in sorted(a) if seed in b}
    paired = paired if len(paired) > 1 else {}
    mean, low, high = difference_estimate(as_sample(first), as_sample(second), list(paired))
    orders = 2 ** len(paired) if paired else math.comb(len(a) + len(b), len(a))
    interval = None if low is None or high is None else (low, high)
    return Difference(mean or 0.0, paired, interval, 2 / orders <= _LEVEL)
