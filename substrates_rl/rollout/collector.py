"""Steps a worker's environments for one rollout, and fills their part of the buffer."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from substrates_rl._util.seeds import derive_seed
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.engine.level import Outcome
from substrates_rl.networks.actor import Actor, Decision, fresh_memory
from substrates_rl.networks.network import VECTOR, Network
from substrates_rl.rollout.environments import Environments, EnvironmentSpec, FinishedEpisode
from substrates_rl.rollout.hooks import Briefing, HookSpec, Step, WorkerRollout
from substrates_rl.runtime.stopwatch import Stopwatch


class CollectorSpec(NamedTuple):
    environments: EnvironmentSpec
    network: Network
    is_shared: bool  # All agents have the same weights.
    hooks: Sequence[HookSpec]


class Collected(NamedTuple):
    tiles: dict[str, np.ndarray]  # The tiles that these environments' tile ids index.
    episodes: list[FinishedEpisode]
    earned: np.ndarray  # The sum of the game's rewards in the steps that are learned from, [env].
    paid: dict[str, np.ndarray]  # The same for each reward term.
    seconds: dict[str, float]
    reports: dict[str, Any]


class Collector:
    def __init__(
        self, spec: CollectorSpec, envs: range, episodes_started: Sequence[int], briefing: Briefing
    ) -> None:
        self._spec, self._envs = spec, envs
        started = [episodes_started[env] for env in envs]
        self._environments = Environments(spec.environments, envs, started, briefing.progress)
        self._hooks = [hook.build(self._environments, briefing) for hook in spec.hooks]
        for hook in self._hooks:
            hook.begin_episodes(list(range(len(envs))))
        self._memory = fresh_memory(spec.network, *self._environments.seats.shape)

    def collect(
        self, buffer: RolloutBuffer, weights: torch.Tensor, briefing: Briefing
    ) -> Collected:
        """`weights` has a row for each agent."""
        environments, hooks, stopwatch = self._environments, self._hooks, Stopwatch()
        rollout, draws = self._begin(buffer, weights, briefing)
        finished, earned = [], np.zeros(environments.seats.shape)
        environments.observe()
        stopwatch.lap("adapters")
        for time in range(buffer.steps):
            step = self._decide(rollout, draws[time])
            for hook in hooks:
                hook.before_step(step)
            buffer.write_state(time, rollout.envs, step.memory.state)
            buffer.write(time, rollout.envs, step.fields)
            stopwatch.lap("acting")

            step.rewards, step.fields = environments.step(step.actions), {}
            earned += step.rewards * environments.playing
            stopwatch.lap("engine")
            environments.observe()
            stopwatch.lap("adapters")
            for hook in hooks:
                hook.after_step(step)
            environments.training_returns += step.rewards
            ended = ~environments.episodes.running
            bootstrap = self._bootstrap(rollout, draws[time], ended | (time == buffer.steps - 1))
            step.fields |= {"reward": step.rewards, "last": ended, "bootstrap": bootstrap}
            buffer.write(time, rollout.envs, step.fields)
            stopwatch.lap("acting")

            if ended.any():
                finished += self._restart(ended.nonzero()[0].tolist())
                stopwatch.lap("engine")
                environments.observe()
                stopwatch.lap("adapters")
        for hook in hooks:
            hook.end_rollout()
        stopwatch.lap("acting")
        paid = {term: _by_env(amounts) for term, amounts in rollout.paid.items()}
        tiles, seconds = environments.observations.tiles(), dict(stopwatch.seconds)
        return Collected(tiles, finished, _by_env(earned), paid, seconds, rollout.reports)

    def close(self) -> None:
        self._environments.close()

    def _begin(
        self, buffer: RolloutBuffer, weights: torch.Tensor, briefing: Briefing
    ) -> tuple[WorkerRollout, np.ndarray]:
        """Also returns the random numbers that choose the actions, [time, agent, env]."""
        spec, envs = self._spec, self._envs
        self._environments.progress = briefing.progress
        self._environments.observations.trim_dictionaries()
        actor = Actor(spec.network, weights, spec.is_shared, briefing.behaviour)
        rollout = WorkerRollout(briefing, buffer, slice(envs.start, envs.stop), weights, actor)
        for hook in self._hooks:
            hook.begin_rollout(rollout)
        seeds = [derive_seed(spec.environments.seed, "act", env, briefing.update) for env in envs]
        draws = [np.random.default_rng(seed).random((buffer.steps, len(weights))) for seed in seeds]
        return rollout, np.stack(draws, -1)

    def _act(self, rollout: WorkerRollout, draws: np.ndarray) -> Decision:
        observations = self._environments.observations
        return rollout.actor.act(observations, self._memory, draws, rollout.conditioning)

    def _decide(self, rollout: WorkerRollout, draws: np.ndarray) -> Step:
        memory, decision = self._memory, self._act(rollout, draws)
        self._memory, observations = decision.memory, self._environments.observations
        fields = {
            **observations.frames,
            VECTOR: observations.vector,
            "first": memory.first,
            "previous_action": memory.previous_action,
            "action": decision.action,
            "log_prob": decision.log_prob,
            "value": decision.value,
            "playing": self._environments.playing,
        }
        return Step(memory, decision, decision.action.copy(), fields)

    def _bootstrap(self, rollout: WorkerRollout, draws: np.ndarray, stops: np.ndarray) -> Any:
        """Returns the next observation's value where a sequence `stops` [env] in mid-game."""
        needs_value = stops & (self._environments.episodes.outcomes != Outcome.TERMINATED)
        if not needs_value.any():
            return 0.0
        following = self._act(rollout, draws)
        for hook in self._hooks:
            following = hook.bootstrap(following)
        return following.value * needs_value

    def _restart(self, envs: list[int]) -> list[FinishedEpisode]:
        finished = self._environments.restart(envs)
        self._memory.first[:, envs] = True
        for hook in self._hooks:
            hook.end_episodes(finished)
            hook.begin_episodes(envs)
        return list(finished.values())


def _by_env(amounts: np.ndarray) -> np.ndarray:
    """Sums [agent, env] over the agents, in an order that the number of workers does not change."""
    return amounts.T.copy().sum(1)
