"""Statistics over training seeds, as pure functions of arrays [seed, ...]."""

import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtrit  # scipy.stats takes over a second to import.

_RESAMPLES = 2000
_LEVEL = 0.05
Interval = tuple[Any, Any]


def interquartile_mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """Computes the mean of the middle half, or of all values if there are fewer than four."""
    cut = values.shape[axis] // 4
    return np.sort(values, axis).take(range(cut, values.shape[axis] - cut), axis).mean(axis)


def bootstrap_interval(
    values: np.ndarray, statistic: Callable[..., Any] = np.mean
) -> Interval | None:
    """Computes the 95% percentile interval by resampling seeds. Returns None for one seed."""
    return _percentiles(_resampled(values, statistic, 0)) if len(values) > 1 else None


class Difference(NamedTuple):
    mean: float
    paired: dict[int, float]  # By seed. Empty if the two sides have fewer than two in common.
    bootstrap: Interval | None
    student: Interval | None
    has_enough_seeds: bool = False  # For a rank test to reach 5%, which needs no spread.

    @property
    def sign(self) -> int | None:
        """1 or -1 for a detectable difference, 0 for none, and None with too few seeds.

        With few seeds the bootstrap is far too narrow: three differences share a sign by chance
        one time in four. So Student's interval must exclude 0 too. Without any spread
        both intervals are points and say nothing, so only the number of seeds can decide.
        """
        if self.bootstrap is None or self.student is None:
            return None
        if self.student[0] == self.student[1] and self.mean and not self.has_enough_seeds:
            return None
        ends = [*self.bootstrap, *self.student]
        return int(min(ends) > 0) - int(max(ends) < 0)


def difference(first: Mapping[int, float], second: Mapping[int, float]) -> Difference:
    """Estimates `first` minus `second`: paired if they share two seeds or more, else unpaired."""
    paired = {seed: first[seed] - second[seed] for seed in sorted(first) if seed in second}
    if len(paired) > 1:
        values = np.array(list(paired.values()))
        margin = stdtrit(len(values) - 1, 0.975) * _spread(values) / np.sqrt(len(values))
        student = values.mean() - margin, values.mean() + margin
        return Difference(
            values.mean(),
            paired,
            bootstrap_interval(values),
            student,
            2 / 2 ** len(values) <= _LEVEL,
        )
    a, b = np.array(list(first.values())), np.array(list(second.values()))
    mean = a.mean() - b.mean()
    if min(len(a), len(b)) < 2:
        return Difference(mean, {}, None, None)
    welch = mean, mean
    if _spread(a) or _spread(b):
        sizes = np.array([len(a), len(b)])
        variances = np.array([a.var(ddof=1), b.var(ddof=1)]) / sizes
        freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
        margin = stdtrit(freedom, 0.975) * np.sqrt(variances.sum())
        welch = mean - margin, mean + margin
    bootstrap = _percentiles(_resampled(a, np.mean, 0) - _resampled(b, np.mean, 1))
    return Difference(mean, {}, bootstrap, welch, 2 / math.comb(len(a) + len(b), len(a)) <= _LEVEL)


def _spread(values: np.ndarray) -> float:
    """Computes the standard deviation, or 0 if the values differ only by rounding."""
    return (
        0.0 if np.allclose(values, values[0], rtol=1e-9, atol=1e-12) else float(values.std(ddof=1))
    )


def _resampled(values: np.ndarray, statistic: Callable[..., Any], seed: int) -> np.ndarray:
    draws = np.random.default_rng(seed).integers(len(values), size=(_RESAMPLES, len(values)))
    return statistic(values[draws], 1)


def _percentiles(resampled: np.ndarray) -> Interval:
    low, high = np.percentile(resampled, [2.5, 97.5], axis=0)
    return low, high
