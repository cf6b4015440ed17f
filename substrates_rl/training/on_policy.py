"""PPO's side of an update: each rollout gets its targets, is learned from, and is dropped."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl.agents.behaviour import SAMPLING, Behaviour
from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.agents.ppo import PPOLearner, Targets
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.training.job import Job
from substrates_rl.training.regime import Learn, Prepared, Regime, Tiles


class OnPolicy(Regime):
    def __init__(self, job: Job, buffer: RolloutBuffer) -> None:
        super().__init__(job, buffer)
        self._targets = Targets(job.config.ppo, job.groups, job.config.rollout.envs)
        self.scale = self._targets.scale
        self.make_learner = functools.partial(_learner, job, buffer)

    def behaviour(self, agent_steps: int) -> Behaviour:
        return SAMPLING

    def prepare(self, update: int, agent_steps: int, collected: Sequence[Tiles]) -> Prepared:
        self._targets.fill(self._buffer)
        renumbering = {}
        for key, dictionary in self._dictionaries.items():
            dictionary.clear()
            renumbering[key] = [dictionary.merge(tiles[key]) for tiles in collected]
        return Prepared(update, renumbering)

    def metrics(self, statistics: Mapping[str, np.ndarray]) -> dict[str, Any]:
        playing = self._buffer["playing"]
        target, value = self._buffer["target"][playing], self._buffer["value"][playing]
        spread, unexplained = float(target.var()), float((target - value).var())
        took_part = playing.any((1, 2)).repeat(self._job.rows.shards)
        return {
            **{name: float(values[took_part].mean()) for name, values in statistics.items()},
            "explained_variance": 1 - unexplained / spread if spread else None,
            "least_entropy": float(statistics["entropy"][took_part].min()),
            "largest_value": float(np.abs(value).max()),
            "largest_reward": self._targets.largest_reward,
        }


def _learner(job: Job, buffer: RolloutBuffer, optimiser: StackedAdam, rows: range) -> Learn:
    config = job.config
    learner = PPOLearner(
        config.ppo,
        job.network,
        optimiser,
        rows,
        config.seed,
        job.rows.shards,
        config.device,
        job.steps_per_update,
    )
    return functools.partial(learner.learn, buffer)
