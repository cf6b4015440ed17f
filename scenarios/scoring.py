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
    return pooled_estimate([[Sample({0: list(by_episode)})]])


class Sample(NamedTuple):
    """One scenario's values by training run and episode."""

    by_run: Mapping[int, Sequence[float | None]]
    rescale: Callable[[float], Any] = float  # Non-decreasing. It applies to each run's mean.
    shares_episodes: bool = True  # If not, the episodes' luck is within the spread of the runs.

    def scores(self) -> dict[int, float]:
        """Returns the rescaled mean of each run that has a value."""
        table = _Table(self)
        return dict(zip(table.runs, table.scores.tolist(), strict=True))


def pooled_estimate(groups: Sequence[Sequence[Sample]]) -> Estimate:
    """Averages over runs, then over each group's samples, then over the groups.

    The interval has a margin for the spread between each group's runs, and one for the luck of
    the episodes that they share. Values that are None are left out.
    """
    tables = [[table for table in map(_Table, group) if table.runs] for group in groups]
    if not (tables := list(filter(None, tables))):
        return Estimate(None)
    means, of_runs, of_episodes = [], [], []
    for group in tables:
        weight, deviations = 1 / len(tables) / len(group), collections.defaultdict(list)
        for table in group:
            means.append(weight * table.scores.mean())
            of_episodes.append(table.episode_error().times(weight))
            for run, score in zip(table.runs, table.scores, strict=True):
                deviations[run].append(score - table.scores.mean())
        if len(deviations) > 1:
            spread = _spread_error(np.array([np.mean(row) for row in deviations.values()]))
            hidden = [table.clipped_error().times(weight) for table in group]
            of_runs.append(_joined(spread.times(1 / len(tables)), *hidden))
    return _with_interval(math.fsum(means), of_runs, of_episodes)


def interquartile_estimate(sample: Sample) -> Estimate:
    """Averages the middle half of the runs, or all of fewer than four. One run has no interval."""
    table = _Table(sample)
    cut = len(table.runs) // 4
    middle = np.argsort(table.means, kind="stable")[cut : len(table.runs) - cut]
    kept = _Table(sample, [table.runs[index] for index in middle])
    of_runs = _joined(_spread_error(table.scores, cut), table.clipped_error(cut))
    return _with_interval(float(kept.scores.mean()), [of_runs], [kept.episode_error()])


def difference_estimate(first: Sample, second: Sample, paired: Sequence[int] = ()) -> Estimate:
    """Estimates the mean of `first` minus that of `second`, pairing their episodes.

    If runs are given in `paired`, only those count, each against its namesake.
    """
    a, b = _Table(first, paired), _Table(second, paired)
    clipped = a.clipped_error(), b.clipped_error().times(-1)
    if paired:
        of_runs = [_joined(_spread_error(a.scores - b.scores), *clipped)]
    else:
        spreads = _spread_error(a.scores), _spread_error(b.scores)
        of_runs = list(map(_joined, spreads, clipped))
    of_episodes = []
    if first.shares_episodes and second.shares_episodes:
        effects = a.linearised(), -b.linearised()
        error, freedom = _shared_luck(*([effects[0] + effects[1]] if paired else effects))
        of_episodes = [_Error(error, error, freedom)]
    return _with_interval(float(a.scores.mean() - b.scores.mean()), of_runs, of_episodes)


class _Error(NamedTuple):
    """One independent source of error: standard errors downwards and upwards."""

    below: float
    above: float
    freedom: int

    def times(self, factor: float) -> "_Error":
        below, above = (self.above, self.below) if factor < 0 else (self.below, self.above)
        return _Error(abs(factor) * below, abs(factor) * above, self.freedom)


class _Table:
    """A sample as arrays, without the runs that have no value."""

    def __init__(self, sample: Sample, runs: Sequence[int] = ()) -> None:
        self._sample, by_run = sample, sample.by_run
        self.runs = [run for run in runs or by_run if any(x is not None for x in by_run[run])]
        self._values = np.array([by_run[run] for run in self.runs], float)  # [run, episode]
        self.means = np.nanmean(self._values, 1) if self.runs else np.empty(0)
        self.scores = self._shifted(0)

    def episode_error(self) -> _Error:
        if not self._sample.shares_episodes:
            return _Error(0, 0, 1)
        return self._rescaled(*_shared_luck(self._values))

    def clipped_error(self, cut: int = 0) -> _Error:
        """Returns the part of the runs' error that their scores hide, as when all are clipped."""
        whole = self._rescaled(*_spread_error(self.means, cut)[1:], cut)
        shown = _spread_error(self.scores, cut).above
        below, above = (math.sqrt(max(side**2 - shown**2, 0)) for side in whole[:2])
        return _Error(below, above, whole.freedom)

    def linearised(self) -> np.ndarray:
        """Returns the values in units of the score, by its steeper slope beside each run's mean."""
        if not (step := 2 * _shared_luck(self._values)[0]):
            step = 1e-3 * (1 + float(np.abs(self.means).max()))
        rises = np.maximum(self._shifted(step) - self.scores, self.scores - self._shifted(-step))
        return (self._values - self.means[:, None]) * rises[:, None] / step

    def _rescaled(self, error: float, freedom: int, cut: int = 0) -> _Error:
        """Rescales the ends of Student's interval, since a clipped score has no useful slope."""
        if not (error and freedom):
            return _Error(0, 0, freedom)
        quantile = student_quantile(freedom)
        low, middle, high = (
            np.sort(self._shifted(side * quantile * error))[cut : len(self.runs) - cut].mean()
            for side in (-1, 0, 1)
        )
        return _Error((middle - low) / quantile, (high - middle) / quantile, freedom)

    def _shifted(self, shift: float) -> np.ndarray:
        return np.array([self._sample.rescale(mean + shift) for mean in self.means], float)


def _spread_error(values: np.ndarray, cut: int = 0) -> _Error:
    """Returns the error of a mean without `cut` values at each end (Tukey and McLaughlin's)."""
    kept = np.sort(values)[cut : len(values) - cut]
    if len(kept) < 2 or np.allclose(kept, kept[0], rtol=1e-12, atol=0):
        return _Error(0, 0, len(kept) - 1)
    squares = values.clip(kept[0], kept[-1]).var() * len(values)
    error = math.sqrt(squares / len(kept) / (len(kept) - 1))
    return _Error(error, error, len(kept) - 1)


def _shared_luck(*tables: np.ndarray) -> tuple[float, int]:
    """Returns the episodes' standard error and freedom, for the sum of the tables' means.

    Each table is [run, episode]. The luck that one run has alone is left out, since the spread of
    the runs holds it already.
    """
    is_played = np.all([~np.isnan(values).all(0) for values in tables], 0)
    if (episodes := int(is_played.sum())) < 2:
        return 0.0, 0
    by_episode, counted_twice = np.zeros(episodes), 0.0
    for values in tables:
        values = values[~np.isnan(values).all(1)]
        centred = (values - np.nanmean(values, 1, keepdims=True))[:, is_played]
        by_episode += (luck := np.nanmean(centred, 0))
        count = np.count_nonzero(~np.isnan(centred))
        if (freedom := count - len(values) - episodes + 1) > 0:
            counted_twice += np.nansum((centred - luck) ** 2) / freedom / count
    variance = by_episode.var(ddof=1) / episodes - counted_twice if np.ptp(by_episode) else 0
    return math.sqrt(max(variance, 0)), episodes - 1


def _joined(first: _Error, *others: _Error) -> _Error:
    """Adds errors that were measured on the same runs, and so have the freedom of the first."""
    below, above, _ = zip(first, *others, strict=True)
    return _Error(math.hypot(*below), math.hypot(*above), first.freedom)


def _with_interval(mean: float, *sources: Sequence[_Error]) -> Estimate:
    """Adds the sources' squared margins. With pooled freedom, two seeds would cover only 89%."""
    errors = [np.array(source).T for source in sources if source]
    if not all(freedom.all() for _, _, freedom in errors):
        return Estimate(mean)
    below, above = (math.hypot(*(_margin(e[side], e[2]) for e in errors)) for side in (0, 1))
    return Estimate(mean, mean - below, mean + above)


def _margin(errors: np.ndarray, freedom: np.ndarray) -> float:
    """Returns the Welch–Satterthwaite margin of a sum of independent errors."""
    if not (variance := float((errors**2).sum())):
        return 0.0
    pooled = 1 / (((errors**2 / variance) ** 2) / freedom).sum()
    return student_quantile(pooled) * math.sqrt(variance)


def student_quantile(freedom: float) -> float:
    """Returns how many standard errors a 95% interval reaches to each side."""
    from scipy.special import stdtrit  # scipy.stats takes over a second to import.

    return float(stdtrit(freedom, 0.975))
