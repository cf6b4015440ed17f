"""Statistics of episode returns, as pure functions."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np


class Estimate(NamedTuple):
    """A mean and its 95% confidence interval. A field is None if there is too little data."""

    mean: float | None
    low: float | None = None
    high: float | None = None


def per_capita(returns: Sequence[float]) -> float | None:
    return float(np.mean(returns)) if len(returns) else None


def equality(returns: Sequence[float]) -> float | None:
    """Computes positive income equality, which is 1 minus the Gini coefficient.

    1 − ΣᵢΣⱼ|pᵢ − pⱼ| / (2n Σp), with p = max(return, 0). It is None if n < 2 or Σp = 0.
    """
    positive = np.maximum(returns, 0)
    if len(positive) < 2 or positive.sum() == 0:
        return None
    gaps = np.abs(positive[:, None] - positive).sum()
    return float(1 - gaps / (2 * len(positive) * positive.sum()))


def estimate(by_episode: Iterable[float | None]) -> Estimate:
    """Computes the mean over episodes and its Student's t interval. Skips values that are None."""
    values = [value for value in by_episode if value is not None]
    return mean_of_estimates([values] if values else [])


def mean_of_estimates(samples: Sequence[Sequence[float]]) -> Estimate:
    """Computes the mean of several samples' means, with a Welch–Satterthwaite interval."""
    if not samples:
        return Estimate(None)
    mean = float(np.mean([np.mean(sample) for sample in samples]))
    sizes = np.array([len(sample) for sample in samples])
    if sizes.min() < 2:
        return Estimate(mean)
    variances = np.array([np.var(sample, ddof=1) for sample in samples]) / sizes
    if not variances.any():
        return Estimate(mean, mean, mean)
    from scipy.special import stdtrit

    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    margin = float(stdtrit(freedom, 0.975)) * math.sqrt(variances.sum()) / len(samples)
    return Estimate(mean, mean - margin, mean + margin)
