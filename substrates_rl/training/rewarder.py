"""Applies a run's `Reward` to a worker's environments."""

import numpy as np

from substrates_rl import plugins
from substrates_rl.errors import InputError
from substrates_rl.rollout.environments import Environments, FinishedEpisode
from substrates_rl.training.config import Config
from substrates_rl.training.rewards import REWARDS, Reward, Transition


def build_reward(config: Config, agents: int) -> Reward:
    assert config.reward
    return plugins.build(config.reward, REWARDS, Reward, {"agents": agents}, config.reward_options)


class Rewarder:
    def __init__(self, config: Config, environments: Environments) -> None:
        self._name = str(config.reward)
        self._environments = environments
        agents, envs = environments.seats.shape
        self._rewards = [build_reward(config, agents) for _ in range(envs)]
        self._agents = [np.zeros(0)] * envs
        self._returns = np.zeros((agents, envs))
        for column in range(envs):
            self._begin(column)

    def __call__(self) -> np.ndarray:
        """The training rewards [agent, env] of the step just taken."""
        environments, results = self._environments, []
        actions = environments.actions.copy()
        with plugins.blamed(self._name, "be called with a step"):
            for column, (reward, level) in enumerate(
                zip(self._rewards, environments.levels, strict=True)
            ):
                seen = {key: level.observe_all(key) for key in plugins.observed_by(reward)}
                events, agents = environments.events[column], self._agents[column]
                result = reward(
                    Transition(level.rewards.copy(), actions[column], events, seen, agents)
                )
                results.append(np.asarray(result, float))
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
        """Follows `Environments.restart`, and gives its episodes their training returns."""
        finished = []
        for column, episode in zip(np.flatnonzero(ended).tolist(), episodes, strict=True):
            returns = np.where(np.isnan(episode.returns), np.nan, self._returns[:, column])
            finished.append(episode._replace(training_returns=returns))
            self._begin(column)
        return finished

    def _begin(self, column: int) -> None:
        self._agents[column] = self._environments.agents_by_seat(column)
        self._returns[:, column] = 0
        with plugins.blamed(self._name, "run reset()"):
            self._rewards[column].reset()
