"""Applies an off-policy rule to a run: appends each rollout to the replay that learners sample."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from substrates_rl.algorithms.base import Algorithm, LearnerSpec, Statistics, UpdateSpec
from substrates_rl.algorithms.off_policy.learner import ReplayLearner
from substrates_rl.algorithms.off_policy.rule import OffPolicyRule
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.algorithms.reward_scale import scaled
from substrates_rl.buffers.replay import Replay
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.networks.behaviour import UNIFORM, Behaviour


class OffPolicyAlgorithm(Algorithm):
    replay: Replay

    def __init__(self, rule: OffPolicyRule, spec: LearnerSpec, buffer: RolloutBuffer) -> None:
        super().__init__(spec, buffer, rule.settings.gamma)
        assert spec.replay
        self._rule = rule
        self.replay = Replay(spec.replay)
        self._gradient_steps = 0
        self._figures: dict[str, float] = {}

    def behaviour(self, agent_steps: int) -> Behaviour:
        if agent_steps < self._rule.replay.warmup_steps:
            return UNIFORM
        return self._rule.behaviour(agent_steps)

    def prepare(self, update: int, agent_steps: int) -> UpdateSpec | None:
        buffer = self.buffer
        self.replay.append(buffer)
        spreads = self.reward_scale.observe(buffer) if self._rule.settings.scale_rewards else None
        reward = buffer["reward"] if spreads is None else scaled(buffer["reward"], spreads)
        self._figures = {
            "epsilon": self.behaviour(agent_steps).epsilon,
            "replay_steps": self.replay.steps,
            "largest_reward": float(np.abs(reward).max()),
        }
        # The replay's own count, since a run that resumes without its replay warms up again.
        added = min(agent_steps + self.spec.steps_per_update, self._steps_stored())
        if added < self._rule.replay.warmup_steps:
            return None
        first = self._gradient_steps + 1
        self._gradient_steps += self.spec.gradient_steps_per_update
        return UpdateSpec(update, agent_steps, range(first, self._gradient_steps + 1), spreads)

    def _steps_stored(self) -> int:
        seats = self.spec.steps_per_update // (self.buffer.envs * self.buffer.steps)
        return seats * int(self.replay["written"].sum())

    def learner(self, optimiser: StackedOptimiser, rows: range) -> ReplayLearner:
        return ReplayLearner(self._rule, self.spec, self.replay, optimiser, rows)

    def metrics(self, statistics: Statistics) -> dict[str, Any]:
        has_played = self.replay["playing"].any((1, 2))
        figures = {
            name: float((np.max if name == "largest_value" else np.mean)(values[has_played]))
            for name, values in statistics.items()
        }
        return figures | self._figures | {"gradient_steps": self._gradient_steps}

    def state(self) -> dict[str, Any]:
        return super().state() | {"gradient_steps": self._gradient_steps}

    def restore(self, state: Mapping[str, Any]) -> None:
        super().restore(state)
        self._gradient_steps = state["gradient_steps"]
