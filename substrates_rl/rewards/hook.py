"""Applies a run's `Reward` to a worker's environments."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from substrates_rl import plugins
from substrates_rl.engine.substrate import Substrate
from substrates_rl.rollout.environments import Environments, FinishedEpisode
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.rewards.social import REWARDS, EventBonus, Reward, Transition


@dataclasses.dataclass(frozen=True)
class RewardSpec:
    """A config's choice of reward."""

    name: str
    options: Mapping[str, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return plugins.reduced(RewardSpec, (self.name, self.options), self.name)

    def build(self, agents: int) -> Reward:
        return plugins.build(self.name, REWARDS, Reward, {"agents": agents}, self.options)

    def check(self, substrate: Substrate, agents: int) -> list[str]:
        """Returns the observations that the reward reads.

        Raises:
            InputError: If it names an event or an observation that the substrate lacks.
        """
        reward = self.build(agents)
        if isinstance(reward, EventBonus) and (known := substrate.event_names()):
            for name in sorted(set(reward.events) - known):
                raise unknown_name(f"event in {substrate.name}:", name, known)
        keys = list(plugins.observed_by(reward))
        for key in keys:
            if key not in substrate.observation_specs:
                raise unknown_name(
                    f"observation for {self.name}:", key, substrate.observation_specs
                )
        return keys


class RewardRunner:
    def __init__(self, spec: RewardSpec, environments: Environments) -> None:
        self._name = spec.name
        self._environments = environments
        agents, envs = environments.seats.shape
        self._rewards = [spec.build(agents) for _ in range(envs)]
        self._agents = [np.zeros(0)] * envs
        self._returns = np.zeros((agents, envs))
        for column in range(envs):
            self._begin(column)

    def __call__(self, share_done: float) -> np.ndarray:
        """Returns the training rewards [agent, env] of the step just taken."""
        environments, results = self._environments, []
        actions = environments.actions.copy()
        with plugins.plugin_errors(self._name, "be called with a step"):
            for column, (reward, level) in enumerate(
                zip(self._rewards, environments.levels, strict=True)
            ):
                seen = {key: level.observe_all(key) for key in plugins.observed_by(reward)}
                events, agents = environments.episodes[column].last_events, self._agents[column]
                parts = level.rewards.copy(), actions[column], events, seen, agents, share_done
                results.append(np.asarray(reward(Transition(*parts)), float))
        seats = actions.shape[1]
        if any(result.shape != (seats,) for result in results) or not np.isfinite(results).all():
            wrong = next(r for r in results if r.shape != (seats,) or not np.isfinite(r).all())
            raise InputError(
                f"{self._name} must give a finite reward for each of {seats} seats, "
                f"not {wrong.tolist()}."
            )
        rewards = environments.by_agent(results)
        self._returns += rewards
        return rewards

    def restart(self, ended: np.ndarray, episodes: list[FinishedEpisode]) -> list[FinishedEpisode]:
        """Adds training returns to the episodes from `Environments.restart`, and resets rewards."""
        finished = []
        for column, episode in zip(np.flatnonzero(ended).tolist(), episodes, strict=True):
            returns = np.where(np.isnan(episode.returns), np.nan, self._returns[:, column])
            finished.append(episode._replace(training_returns=returns))
            self._begin(column)
        return finished

    def _begin(self, column: int) -> None:
        self._agents[column] = self._environments.agents_by_seat(column)
        self._returns[:, column] = 0
        with plugins.plugin_errors(self._name, "run reset()"):
            self._rewards[column].reset()
