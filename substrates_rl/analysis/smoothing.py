"""Smooths a learning curve."""

import numpy as np

_MOST_POINTS = 2000


def trailing_mean(values: np.ndarray, episodes: np.ndarray, window: int) -> np.ndarray:
    """Averages each update with the ones before it, weighted by their episodes.

    Args:
        values: [update] or [update, agent]. NaN, as for an agent that sat out, is left out.
        episodes: The episodes that ended in each update, [update].
        window: Each mean goes back far enough to cover this many episodes.

    Returns:
        An array shaped like `values`, with NaN where the window holds no value.
    """
    weighted = np.array([np.nan_to_num(values.T), ~np.isnan(values.T)]) * episodes
    sums, counts = (np.insert(x.cumsum(-1), 0, 0, -1) for x in (weighted, episodes))
    starts = (np.searchsorted(counts, counts[1:] - window, "right") - 1).clip(0)
    total, weight = sums[..., 1:] - sums[..., starts]
    return (total / np.where(weight > 0, weight, np.nan)).T


def thinned(count: int) -> np.ndarray:
    """Returns evenly spaced indices into `count` points, as many as a plot can show."""
    return np.unique(np.linspace(0, count - 1, min(count, _MOST_POINTS)).round().astype(int))
