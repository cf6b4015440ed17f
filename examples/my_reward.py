"""A fine for zapping, which grows with each offence in an episode.

substrates-rl train commons_harvest__open --reward examples/my_reward.py:ZapFine \\
    --reward-options fine=0.5
"""

import numpy as np

import substrates_rl as srl


class ZapFine(srl.Reward):
    def __init__(self, agents: int, fine: float | list[float] = 1.0) -> None:
        super().__init__(agents)
        self.fine = self.per_agent(fine)

    def reset(self) -> None:
        self.offences = 0

    def __call__(self, step: srl.Transition) -> np.ndarray:
        zaps = step.count("zap.source")
        self.offences = self.offences + zaps
        return step.rewards - self.fine[step.agents] * zaps * self.offences
