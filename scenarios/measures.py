"""The measures of a social dilemma from Perolat et al. (2017), as pure functions of one episode.

The fourth, equality, is in `scoring`.
"""

import numpy as np


def efficiency(rewards: np.ndarray) -> float:
    """Computes the sum of all players' returns over the number of steps, from [step, seat]."""
    return float(rewards.sum() / len(rewards))


def sustainability(rewards: np.ndarray) -> float | None:
    """Computes the players' mean of the mean step at which each got a positive reward.

    Args:
        rewards: [step, seat]. Steps count from 1.

    Returns:
        The mean over the players who got any, or None if nobody did.
    """
    paid = rewards > 0
    counts, steps = paid.sum(0), np.arange(1, len(paid) + 1) @ paid
    return float(np.mean(steps[counts > 0] / counts[counts > 0])) if counts.any() else None


def peace(present: np.ndarray) -> float:
    """Computes the mean number of players who are not zapped out, from flags [step, seat]."""
    return float(present.sum() / len(present))
