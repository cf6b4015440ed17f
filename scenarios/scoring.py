"""Statistics of episode returns, as pure functions."""

import collections
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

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
    return pooled_estimate([[Sample({0: sample}) for sample in samples]])


class Sample(NamedTuple):
    """One scenario's values by training run and episode. All runs play the same episodes."""

    by_run: Mapping[int, Sequence[float | None]]
    rescale: Callable[[float], Any] = float  # Non-decreasing. It applies to each run's mean.


class _Error(NamedTuple):
    """One independent source of error: standard errors downwards and upwards."""

    below: float
    above: float
    freedom: int


def pooled_estimate(groups: Sequence[Sequence[Sample]]) -> Estimate:
    """Averages over runs, then over each group's samples, then over the groups.

    The interval adds the variance between each sample's episodes to that between each group's
    runs, with Welch–Satterthwaite degrees of freedom. Values that are None are left out.
    """
    known = [own for group in groups if (own := [s for s in map(_known, group) if s.by_run])]
    means, errors = [], []
    for group in known:
        weight, deviations = 1 / len(known) / len(group), collections.defaultdict(list)
        for sample in group:
            values = np.array(list(sample.by_run.values()), float)  # [run, episode]
            run_means = np.nanmean(values, 1)
            scores = np.array([sample.rescale(x) for x in run_means])
            means.append(weight * scores.mean())
            errors.append(_episode_error(values, run_means, sample.rescale, weight))
            for run, score in zip(sample.by_run, scores, strict=True):
                deviations[run].append(score - scores.mean())
        if (runs := len(deviations)) > 1:
            spread = np.std([np.mean(own) for own in deviations.values()], ddof=1)
            error = float(spread) / math.sqrt(runs) / len(known)
            errors.append(_Error(error, error, runs - 1))
    if not known:
        return Estimate(None)
    mean = math.fsum(means)
    below, above, freedom = np.array(errors).T
    if not freedom.all():
        return Estimate(mean)
    return Estimate(mean, mean - _margin(below, freedom), mean + _margin(above, freedom))


def _known(sample: Sample) -> Sample:
    by_run = {run: own for run, own in sample.by_run.items() if any(x is not None for x in own)}
    return Sample(by_run, sample.rescale)


def _episode_error(
    values: np.ndarray, run_means: np.ndarray, rescale: Callable[[float], Any], weight: float
) -> _Error:
    """Rescales the ends of Student's interval, since a clipped score has no useful slope."""
    by_episode = np.nanmean(values[:, ~np.isnan(values).all(0)], 0)
    if not (freedom := len(by_episode) - 1) or not np.ptp(by_episode):
        return _Error(0, 0, freedom)
    quantile = _student(freedom)
    margin = quantile * by_episode.std(ddof=1) / math.sqrt(len(by_episode))
    low, middle, high = (
        np.mean([rescale(x + shift) for x in run_means]) for shift in (-margin, 0, margin)
    )
    return _Error(weight * (middle - low) / quantile, weight * (high - middle) / quantile, freedom)


def _margin(errors: np.ndarray, freedom: np.ndarray) -> float:
    if not (variance := float((errors**2).sum())):
        return 0.0
    return _student(1 / (((errors**2 / variance) ** 2) / freedom).sum()) * math.sqrt(variance)


def _student(freedom: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 0.975))
