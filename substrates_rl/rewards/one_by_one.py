"""Runs a user's `Reward`, which sees one environment at a time, on a batch."""

from collections.abc import Callable, Mapping

import numpy as np

from substrates_rl import plugins
from substrates_rl.errors import InputError
from substrates_rl.rewards.term import BatchedReward, Reward, Transition, Transitions


class OneByOne(BatchedReward):
    def __init__(self, first: Reward, build: Callable[[], Reward], name: str) -> None:
        self._rewards, self._build, self._name = [first], build, name
        self.observe = plugins.observed_by(first)
        self._is_batched = isinstance(first, BatchedReward)
        if isinstance(first, BatchedReward):
            self.event_fields, self.patterns = first.event_fields, first.patterns

    def allocate(self, envs: int, seats: int) -> None:
        self._rewards += [self._build() for _ in range(envs - len(self._rewards))]

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        with plugins.plugin_errors(self._name, "run reset()"):
            for env in envs:
                self._rewards[env].reset()

    def apply(self, steps: Transitions) -> np.ndarray:
        rewards, actions, results = steps.rewards.copy(), steps.actions.copy(), []
        with plugins.plugin_errors(self._name, "be called with a step"):
            for env, reward in enumerate(self._rewards):
                step = Transition(
                    rewards[env],
                    actions[env],
                    steps.events.named(env),
                    {key: values[env] for key, values in steps.observations.items()},
                    steps.agents[env],
                    steps.share_done,
                    steps.events.of(env) if self._is_batched else None,
                )
                results.append(np.asarray(reward(step), float))
        seats = actions.shape[1]
        if any(result.shape != (seats,) for result in results) or not np.isfinite(results).all():
            wrong = next(r for r in results if r.shape != (seats,) or not np.isfinite(r).all())
            raise InputError(
                f"{self._name} must give a finite reward for each of {seats} seats, "
                f"not {wrong.tolist()}."
            )
        return np.array(results)
