"""Smooths a learning curve."""

import numpy as np

_MOST_POINTS = 2000


def trailing_mean(
    values: np.ndarray, episodes: np.ndarray, window: int, at: np.ndarray
) -> np.ndarray:
    """Averages updates with the ones before them, weighted by their episodes.

    Args:
        values: [update] or [update, agent]. NaN, as for an agent that sat out, is left out.
        episodes: The episodes that ended in each update, [update].
        window: Each mean goes back far enough to cover this many episodes.
        at: The indices of the updates to return.

    Returns:
        [index] or [index, agent], with NaN where the window holds no value.
    """
    if values.ndim > 1:  # Agent by agent, since a long run's arrays are large.
        means = [trailing_mean(of_agent, episodes, window, at) for of_agent in values.T]
        return np.reshape(means, (values.shape[1], len(at))).T
    weighted = np.nan_to_num(values) * episodes, ~np.isnan(values) * episodes, episodes
    totals, weights, counts = (np.append(0, series.cumsum()) for series in weighted)
    starts = (np.searchsorted(counts, counts[at + 1] - window, "right") - 1).clip(0)
    weight = weights[at + 1] - weights[starts]
    return (totals[at + 1] - totals[starts]) / np.where(weight > 0, weight, np.nan)


def thinned(count: int) -> np.ndarray:
    """Returns evenly spaced indices into `count` points, as many as a plot can show."""
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int))
