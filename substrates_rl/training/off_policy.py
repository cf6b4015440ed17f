"""The off-policy side of an update: each rollout joins the replay, which the learners draw from."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl.adapters import tiles as tile_ids
from substrates_rl.agents.behaviour import UNIFORM, Behaviour
from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.agents.replay_learner import Lesson, ReplayLearner
from substrates_rl.agents.reward_scale import RewardScale, scaled
from substrates_rl.agents.settings import OffPolicySettings
from substrates_rl.buffers.replay import FINAL, Replay
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.errors import RunError
from substrates_rl.rollout.cores import share
from substrates_rl.training.job import Job
from substrates_rl.training.regime import Learn, Prepared, Regime, Tiles

_ROWS_AT_ONCE = 256  # Of a ring, while it is renumbered.


class OffPolicy(Regime):
    def __init__(self, job: Job, buffer: RolloutBuffer) -> None:
        super().__init__(job, buffer)
        config = job.config
        assert job.off_policy and isinstance(config.learning, OffPolicySettings)
        self._algorithm, self._settings = job.off_policy, config.learning
        self.replay = Replay(job.replay_shape())
        self.shared_files = [self.replay.memory.descriptor]
        self.scale = RewardScale(self._settings.gamma, job.groups, config.rollout.envs)
        self.make_learner = functools.partial(_learner, job, self.replay)
        self._gradient_steps, self._added = 0, 0
        self._figures: dict[str, float] = {}

    def behaviour(self, agent_steps: int) -> Behaviour:
        if agent_steps < self._job.config.replay.warmup_steps:
            return UNIFORM
        return self._algorithm.behaviour(self._exploration(agent_steps))

    def prepare(self, update: int, agent_steps: int, collected: Sequence[Tiles]) -> Prepared:
        job, buffer = self._job, self._buffer
        for key in self._dictionaries:
            self._renumber_rollout(key, [tiles[key] for tiles in collected])
        self.replay.append(buffer)
        self._added += job.steps_per_update
        spreads = self.scale.observe(buffer) if self._settings.scale_rewards else None
        reward = buffer["reward"] if spreads is None else scaled(buffer["reward"], spreads)
        self._figures = {
            "epsilon": self.behaviour(agent_steps).epsilon,
            "replay_steps": self.replay.steps,
            "largest_reward": float(np.abs(reward).max()),
        }
        if self._added < job.config.replay.warmup_steps:  # Also after resuming, with a new replay.
            return Prepared(None, {})
        first = self._gradient_steps + 1
        self._gradient_steps += job.gradient_steps_per_update
        steps = range(first, self._gradient_steps + 1)
        return Prepared(Lesson(steps, self._exploration(agent_steps), spreads), {})

    def metrics(self, statistics: Mapping[str, np.ndarray]) -> dict[str, Any]:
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

    def _exploration(self, agent_steps: int) -> float:
        past_warmup = max(0, agent_steps - self._job.config.replay.warmup_steps)
        return max(0, 1 - past_warmup / self._settings.exploration_steps)

    def _renumber_rollout(self, key: str, collected: Sequence[np.ndarray]) -> None:
        """The replay's dictionary lasts, so that a stored id keeps its meaning."""
        dictionary, job = self._dictionaries[key], self._job
        if len(dictionary.tiles) + sum(map(len, collected)) > tile_ids.CAPACITY:
            self._forget_unused_tiles(key)
        shares = (share(job.config.rollout.envs, job.workers, w) for w in range(job.workers))
        for envs, tiles in zip(filter(None, shares), collected, strict=True):
            try:
                ids = dictionary.merge(tiles)
            except RunError:
                raise RunError(
                    f"the replay shows more than {tile_ids.CAPACITY:,} distinct tiles; lower "
                    "replay.capacity, or train on plain pixels with --no-fast-path."
                ) from None
            for name in (key, FINAL + key):
                own = self._buffer[name][:, :, envs.start : envs.stop]
                own[:] = ids.take(own, mode="clip")  # Where no episode ended, FINAL is stale.

    def _forget_unused_tiles(self, key: str) -> None:
        dictionary, stored = self._dictionaries[key], self.replay[key]
        parts = [
            ring[start : start + _ROWS_AT_ONCE]
            for ring in stored
            for start in range(0, len(ring), _ROWS_AT_ONCE)
        ]
        is_used = np.zeros(tile_ids.CAPACITY, bool)
        for part in parts:
            is_used[part] = True
        kept = dictionary.tiles[is_used[: len(dictionary.tiles)]]
        dictionary.clear()
        dictionary.merge(kept)
        ids = (is_used.cumsum() - 1).astype(stored.dtype)
        for part in parts:
            part[:] = ids.take(part)


def _learner(job: Job, replay: Replay, optimiser: StackedAdam, rows: range) -> Learn:
    config = job.config
    assert job.off_policy and isinstance(config.learning, OffPolicySettings)
    settings = job.off_policy, config.learning, config.replay
    learner = ReplayLearner(*settings, job.network, optimiser, rows, config.seed, config.device)
    return functools.partial(learner.learn, replay)
