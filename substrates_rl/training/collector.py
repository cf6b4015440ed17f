"""Plays a worker's environments for one rollout, and fills their part of the buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.agents.actor import Actor, fresh_memory
from substrates_rl.agents.behaviour import Behaviour
from substrates_rl.agents.network import VECTOR
from substrates_rl.buffers.replay import FINAL
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.engine.level import Outcome
from substrates_rl.engine.seeds import derive_seed
from substrates_rl.rollout.environments import Environments, FinishedEpisode, TimeLimit
from substrates_rl.rollout.stopwatch import Stopwatch
from substrates_rl.training.appraiser import Appraiser
from substrates_rl.training.job import Job
from substrates_rl.training.rewarder import Rewarder


class Collected(NamedTuple):
    tiles: dict[str, np.ndarray]  # What the tile ids of these environments stand for.
    episodes: list[FinishedEpisode]
    sums: dict[str, np.ndarray]  # Of each kind of reward, [env].
    seconds: dict[str, float]


class Collector:
    def __init__(self, job: Job, envs: range, episodes_started: Sequence[int]) -> None:
        self._job = job
        self._envs = envs
        rollout = job.config.rollout
        self._environments = Environments(
            job.adapter,
            job.seating,
            [job.level() for _ in envs],
            job.config.seed,
            envs,
            [episodes_started[env] for env in envs],
            as_tiles=job.config.network.fast_path,
            read_events=job.config.count_events or bool(job.config.reward),
            limit=TimeLimit(rollout.episode_steps, rollout.envs) if rollout.episode_steps else None,
        )
        self._rewarder = Rewarder(job.config, self._environments) if job.config.reward else None
        self._memory = fresh_memory(job.network, len(job.roles), len(envs))

    def collect(
        self, buffer: RolloutBuffer, weights: torch.Tensor, update: int, behaviour: Behaviour
    ) -> Collected:
        watch = Stopwatch()
        environments, observations = self._environments, self._environments.observations
        columns = slice(self._envs.start, self._envs.stop)
        actor = Actor(self._job.network, weights, len(self._job.groups) == 1, behaviour)
        draws = np.stack([self._draws(env, update, buffer.steps) for env in self._envs], -1)
        appraiser = (
            Appraiser(self._job.network, weights, environments) if self._job.config.heads else None
        )
        finished, earned = [], np.zeros(environments.seats.shape)
        watch.lap("acting")
        observations.trim_dictionaries()
        environments.observe()
        watch.lap("adapters")

        for time in range(buffer.steps):
            memory = self._memory
            decision = actor.act(observations, memory, draws[time])
            self._memory = decision.memory
            buffer.write_state(time, columns, memory.state)
            seen = {"first": memory.first, "previous_action": memory.previous_action}
            seen |= {**observations.frames, VECTOR: observations.vector}
            chosen = {name: getattr(decision, name) for name in ("action", "log_prob", "value")}
            seen |= appraiser.situation(decision) if appraiser else {}
            buffer.write(time, columns, seen | chosen | {"playing": environments.playing})
            watch.lap("acting")

            rewards, outcomes = environments.step(decision.action)
            earned += rewards
            if self._rewarder:
                rewards = self._rewarder()
            watch.lap("engine")
            environments.observe()
            watch.lap("adapters")

            ended = outcomes != Outcome.RUNNING
            needs_value = (ended | (time == buffer.steps - 1)) & (outcomes != Outcome.TERMINATED)
            bootstrap = np.zeros_like(rewards)
            if needs_value.any():
                following = actor.act(observations, self._memory, draws[time])
                bootstrap = (
                    appraiser.value(following) if appraiser else following.value
                ) * needs_value
            outcome = {"reward": rewards, "last": ended, "bootstrap": bootstrap}
            outcome |= {"actions": appraiser.actions()} if appraiser else {}
            buffer.write(time, columns, outcome | self._ending(outcomes))
            watch.lap("acting")

            if ended.any():
                episodes = environments.restart(outcomes)
                finished += self._rewarder.restart(ended, episodes) if self._rewarder else episodes
                self._memory.first[:, ended] = True
                watch.lap("engine")
                environments.observe()
                watch.lap("adapters")
        sums = {
            "reward_per_step": earned.T.copy().sum(1),
            **(appraiser.finish(buffer, columns) if appraiser else {}),
        }
        watch.lap("acting")
        return Collected(observations.tiles(), finished, sums, dict(watch.seconds))

    def _ending(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """A replay values an episode's last observation anew each time, so it needs it whole."""
        if not self._job.off_policy:
            return {}
        seen = self._environments.observations
        final = (
            {**seen.frames, VECTOR: seen.vector} if (outcomes == Outcome.TRUNCATED).any() else {}
        )
        return {"terminal": outcomes == Outcome.TERMINATED} | {
            FINAL + k: x for k, x in final.items()
        }

    def _draws(self, env: int, update: int, steps: int) -> np.ndarray:
        generator = np.random.default_rng(derive_seed(self._job.config.seed, "act", env, update))
        return generator.random((steps, len(self._job.roles)))
