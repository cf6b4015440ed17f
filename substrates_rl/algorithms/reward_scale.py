"""Scales each network's rewards by the running standard deviation of its discounted returns."""

import numpy as np

from substrates_rl.algorithms.returns import running_returns
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.networks.rows import Groups


class RewardScale:
    def __init__(self, gamma: float, groups: Groups, envs: int) -> None:
        self._gamma, self._groups = gamma, groups
        self._carried = np.zeros((sum(map(len, groups)), envs))
        self.return_sums = np.zeros((len(groups), 3))  # Each network's count, ΣR and ΣR².

    def observe(self, buffer: RolloutBuffer) -> np.ndarray:
        """Adds a rollout to the whole run's statistics. Returns standard deviations, [agent]."""
        returns = running_returns(buffer["reward"], buffer["first"], self._carried, self._gamma)
        self._carried, spreads = returns[:, -1], np.ones(len(returns))
        for sums, group in zip(self.return_sums, self._groups, strict=True):
            played = returns[group][buffer["playing"][group]]
            sums += played.size, played.sum(), np.square(played).sum()
            if sums[0]:
                variance = sums[2] / sums[0] - (sums[1] / sums[0]) ** 2
                spreads[group] = np.sqrt(max(variance, 0) + 1e-8)
        return spreads

    def forget(self, kept_steps: int) -> None:
        """Gives all returns so far the weight of `kept_steps`, for when the rewards change."""
        self.return_sums *= kept_steps / np.maximum(self.return_sums[:, :1], kept_steps)


def scaled(reward: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Divides `reward` [agent, time, env] by `spreads` [agent], and clips it to ±10.

    The clip bounds the first sparse rewards, which arrive while the divisor is near zero.
    """
    return (reward / spreads[:, None, None]).clip(-10, 10).astype(np.float32)
