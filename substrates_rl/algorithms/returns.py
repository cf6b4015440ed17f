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
    """Computes generalised advantage estimates (Schulman et al., 2016).

    A[t] = r[t] + gamma V[t+1] - V[t] + gamma lam A[t+1]

    Where an episode ends, and at the final step, A[t+1] is dropped and `bootstrap` replaces V[t+1].

    Args:
        reward: [agent, time, env].
        value: The value of each step's observation, [agent, time, env].
        bootstrap: The next observation's value, [agent, time, env]. It is read only where `last` is
            set and at the final step. It must be 0 after a termination; after a truncation it is
            the value of that episode's last observation.
        last: Whether the step ends an episode, bool [agent, time, env].
        gamma: The discount.
        lam: GAE's lambda. 0 gives one-step TD errors, and 1 discounted returns minus `value`.

    Returns:
        The advantages, [agent, time, env]. Adding `value` gives the lambda-returns.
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
    """Computes the discounted sum of each episode's past rewards, for reward scaling.

    R[t] = r[t] + gamma R[t-1], where R[t-1] counts as 0 at an episode's first step.

    Args:
        reward: [agent, time, env].
        first: Whether the step starts an episode, bool [agent, time, env].
        carried: R at the last step of the previous rollout, [agent, env].
        gamma: The discount.

    Returns:
        R, float64 [agent, time, env].
    """
    returns = reward.astype(np.float64)
    decay = np.where(first, 0, gamma)
    for time in range(reward.shape[1]):
        returns[:, time] += decay[:, time] * carried
        carried = returns[:, time]
    return returns
