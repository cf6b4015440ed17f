"""Scales each network's rewards by the spread of its discounted returns, over the whole run."""

import numpy as np

from substrates_rl.algorithms.returns import running_returns
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.networks.rows import Groups


class RewardScale:
    def __init__(self, gamma: float, groups: Groups, envs: int) -> None:
        self._gamma, self._groups = gamma, groups
        self._carried = np.zeros((sum(map(len, groups)), envs))
        self.return_sums = np.zeros((len(groups), 3))  # Of 1, R and R².

    def observe(self, buffer: RolloutBuffer) -> np.ndarray:
        """Takes in the next rollout, and gives each agent's spread."""
        returns = running_returns(buffer["reward"], buffer["first"], self._carried, self._gamma)
        self._carried, spreads = returns[:, -1], np.ones(len(returns))
        for sums, group in zip(self.return_sums, self._groups, strict=True):
            own = returns[group][buffer["playing"][group]]
            sums += own.size, own.sum(), np.square(own).sum()
            if sums[0]:
                variance = sums[2] / sums[0] - (sums[1] / sums[0]) ** 2
                spreads[group] = np.sqrt(max(variance, 0) + 1e-8)
        return spreads


def scaled(reward: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The clip bounds the first rare rewards, which come while the spread is near zero."""
    return (reward / spreads[:, None, None]).clip(-10, 10).astype(np.float32)
