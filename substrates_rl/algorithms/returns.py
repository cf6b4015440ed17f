"""Returns and advantages, as pure functions of arrays [agent, time, env]."""

import numpy as np


def generalised_advantage(
    reward: np.ndarray,
    value: np.ndarray,
    bootstrap: np.ndarray,
    last: np.ndarray,
    gamma: float,
    lam: float,
) -> np.ndarray:
    """GAE: A[t] = r[t] + gamma V[t+1] - V[t] + gamma lam A[t+1].

    Where an episode ends (`last`), and at the final step, A[t+1] is dropped and `bootstrap` takes
    the place of V[t+1]. It is 0 after a termination, and after a truncation it is the value of that
    episode's last observation.
    """
    cut = last.copy()
    cut[:, -1] = True
    next_value = np.where(cut, bootstrap, np.roll(value, -1, axis=1))
    advantage = reward + gamma * next_value - value
    decay = np.where(cut, 0, gamma * lam).astype(advantage.dtype)
    for time in reversed(range(reward.shape[1] - 1)):
        advantage[:, time] += decay[:, time] * advantage[:, time + 1]
    return advantage


def running_returns(
    reward: np.ndarray, first: np.ndarray, carried: np.ndarray, gamma: float
) -> np.ndarray:
    """R[t] = r[t] + gamma R[t-1] within an episode, going on from `carried` [agent, env]."""
    returns = reward.astype(np.float64)
    decay = np.where(first, 0, gamma)
    for time in range(reward.shape[1]):
        returns[:, time] += decay[:, time] * carried
        carried = returns[:, time]
    return returns
