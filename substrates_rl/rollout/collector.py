"""Steps a worker's environments for one rollout, and fills their part of the buffer."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl._util.seeds import derive_seed
from substrates_rl.buffers.replay import FINAL
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.config.shaping import ShapingSettings
from substrates_rl.config.teaching import TeachingSettings
from substrates_rl.engine.level import Outcome
from substrates_rl.rollout.environments import Environments, EnvironmentSpec, FinishedEpisode
from substrates_rl.leagues.pool import PoolView
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.networks.actor import Actor, RoutedActor, fresh_memory
from substrates_rl.networks.behaviour import Behaviour
from substrates_rl.networks.network import VECTOR, Network
from substrates_rl.runtime.stopwatch import Stopwatch
from substrates_rl.leagues.diverse.adviser import Adviser
from substrates_rl.rollout.heads import HeadRunner
from substrates_rl.leagues.hook import LeagueReport, LeagueRunner
from substrates_rl.rewards.hook import RewardRunner, RewardSpec
from substrates_rl.rewards.exploration import ShapingRunner
from substrates_rl.teachers.hook import TeacherRunner


class CollectorSpec(NamedTuple):
    environments: EnvironmentSpec
    network: Network
    reward: RewardSpec | None
    is_shared: bool  # All agents have the same weights.
    keeps_endings: bool  # A replay needs the last observation of each truncated episode.
    league: LeagueSpec | None = None
    shaping: ShapingSettings | None = None
    teaching: TeachingSettings | None = None


class Collected(NamedTuple):
    tiles: dict[str, np.ndarray]  # The tiles that these environments' tile ids index.
    episodes: list[FinishedEpisode]
    sums: dict[str, np.ndarray]  # The sum of each kind of reward, [env].
    seconds: dict[str, float]
    league: LeagueReport | None


class Collector:
    def __init__(
        self,
        spec: CollectorSpec,
        envs: range,
        episodes_started: Sequence[int],
        pool: PoolView | None,
        is_early: bool,
    ) -> None:
        self._spec, self._envs = spec, envs
        started = [episodes_started[env] for env in envs]
        self._environments = Environments(spec.environments, envs, started, is_early)
        self._league, self._adviser = None, None
        if spec.league and pool:
            self._league = LeagueRunner(spec.league, self._environments, pool)
            self._adviser = Adviser(spec.network, self._league) if spec.league.advises else None
        self._teachers = spec.teaching and TeacherRunner(
            spec.teaching, spec.environments, self._environments
        )
        self._reward_runner = RewardRunner(spec.reward, self._environments) if spec.reward else None
        self._shaping = spec.shaping and ShapingRunner(spec.shaping, self._environments)
        self._memory = fresh_memory(spec.network, *self._environments.seats.shape)

    def collect(
        self,
        buffer: RolloutBuffer,
        weights: torch.Tensor,
        update: int,
        behaviour: Behaviour,
        pool: tuple[PoolView, torch.Tensor] | None,
        is_early: bool,
        share_done: float,
    ) -> Collected:
        """`weights` has a row for each agent. `pool` is a league's partners and their matrix."""
        stopwatch = Stopwatch()
        environments, observations = self._environments, self._environments.observations
        environments.is_early = is_early
        columns = slice(self._envs.start, self._envs.stop)
        network, league, told = self._spec.network, self._league, None
        if league and pool:
            league.start_rollout(pool[0])
            routed, told = RoutedActor(network, pool[1], behaviour), league.preferences
            routed.route(league.rows)
            views = network.layout.views(weights)
            if self._adviser:
                self._adviser.start_rollout(pool[1], pool[0].advice)
        actor = routed if league else Actor(network, weights, self._spec.is_shared, behaviour)
        draws = np.stack([self._draws(env, update, buffer.steps) for env in self._envs], -1)
        head_runner = HeadRunner(network, weights, environments) if network.head_choice else None
        finished, earned = [], np.zeros(environments.seats.shape)
        shaping_weight = self._spec.shaping.weight(share_done) if self._spec.shaping else 0
        teaching_weight = self._spec.teaching.weight(share_done) if self._spec.teaching else 0
        features: list[np.ndarray] = []
        stopwatch.lap("acting")
        observations.trim_dictionaries()
        environments.observe()
        stopwatch.lap("adapters")

        for time in range(buffer.steps):
            memory = self._memory
            decision = actor.act(observations, memory, draws[time], told)
            features += [decision.features] if told is not None else []
            self._memory = decision.memory
            buffer.write_state(time, columns, memory.state)
            seen = {"first": memory.first, "previous_action": memory.previous_action}
            seen |= {**observations.frames, VECTOR: observations.vector}
            chosen = {name: getattr(decision, name) for name in ("action", "log_prob", "value")}
            seen |= head_runner.situation(decision) if head_runner else {}
            seen |= league.fields() if league else {}
            seen |= {"advice": self._adviser.advise(observations, memory)} if self._adviser else {}
            actions = league.actions(decision.action) if league else decision.action.copy()
            if self._teachers:
                advice = self._teachers.advise(teaching_weight, actions)
                seen["advice"] = advice + seen.get("advice", 0)
            buffer.write(time, columns, seen | chosen | {"playing": environments.playing})
            stopwatch.lap("acting")

            rewards, outcomes = environments.step(actions)
            earned += rewards * environments.playing
            if self._reward_runner:
                rewards = self._reward_runner(share_done)
            if league:
                rewards = league.after_step(rewards)
            stopwatch.lap("engine")
            environments.observe()
            if self._shaping and shaping_weight:
                rewards = rewards + self._shaping(shaping_weight)
            stopwatch.lap("adapters")

            ended = outcomes != Outcome.RUNNING
            needs_value = (ended | (time == buffer.steps - 1)) & (outcomes != Outcome.TERMINATED)
            bootstrap = np.zeros_like(rewards)
            if needs_value.any():
                following = actor.act(observations, self._memory, draws[time], told)
                following = league.valued(following, views) if league else following
                bootstrap = (
                    head_runner.value(following) if head_runner else following.value
                ) * needs_value
            outcome = {"reward": rewards, "last": ended, "bootstrap": bootstrap}
            outcome |= {"actions": head_runner.actions()} if head_runner else {}
            buffer.write(time, columns, outcome | self._ending(outcomes))
            stopwatch.lap("acting")

            if ended.any():
                episodes = environments.restart(outcomes)
                if league:
                    league.restart(ended, episodes)
                    routed.route(league.rows)
                if self._teachers:
                    self._teachers.restart(ended)
                finished += (
                    self._reward_runner.restart(ended, episodes)
                    if self._reward_runner
                    else episodes
                )
                if self._shaping:
                    self._shaping.restart(ended)
                self._memory.first[:, ended] = True
                stopwatch.lap("engine")
                environments.observe()
                stopwatch.lap("adapters")
        if league:
            league.add_values(buffer, columns, features, views)
        sums = {
            "reward_per_step": earned.T.copy().sum(1),
            **(head_runner.finish(buffer, columns) if head_runner else {}),
        }
        stopwatch.lap("acting")
        report = league.report() if league else None
        return Collected(observations.tiles(), finished, sums, dict(stopwatch.seconds), report)

    def close(self) -> None:
        self._environments.close()

    def _ending(self, outcomes: np.ndarray) -> dict[str, np.ndarray]:
        """Returns the fields that a replay needs: `terminal`, and truncated episodes' last frames.

        A replay recomputes the bootstrap value whenever it samples, so it needs the observation.
        """
        if not self._spec.keeps_endings:
            return {}
        seen = self._environments.observations
        final = (
            {**seen.frames, VECTOR: seen.vector} if (outcomes == Outcome.TRUNCATED).any() else {}
        )
        return {"terminal": outcomes == Outcome.TERMINATED} | {
            FINAL + k: x for k, x in final.items()
        }

    def _draws(self, env: int, update: int, steps: int) -> np.ndarray:
        spec = self._spec.environments
        generator = np.random.default_rng(derive_seed(spec.seed, "act", env, update))
        return generator.random((steps, spec.seating.agents))
