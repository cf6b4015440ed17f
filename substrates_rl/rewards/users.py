"""Runs users' reward terms on a batch, and holds them to their contract."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from substrates_rl import plugins
from substrates_rl.errors import InputError
from substrates_rl.rewards.term import BatchedReward, Reward, Transition, Transitions


class _Wrapper(BatchedReward):
    def __init__(self, inner: Reward) -> None:
        self.observe = plugins.observed_by(inner)
        if isinstance(inner, BatchedReward):
            self.event_fields, self.patterns = inner.event_fields, inner.patterns


class UsersTerm(_Wrapper):
    """Gives a term copies of the step, checks its result, and names it in any error."""

    def __init__(self, term: BatchedReward, name: str) -> None:
        super().__init__(term)
        self._term, self._name = term, name

    def allocate(self, envs: int, seats: int) -> None:
        with plugins.plugin_errors(self._name, "run allocate(envs, seats)"):
            self._term.allocate(envs, seats)

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        with plugins.plugin_errors(self._name, "start an episode"):
            self._term.restart(envs, observations)

    def apply(self, steps: Transitions) -> np.ndarray:
        copies = {name: getattr(steps, name).copy() for name in ("rewards", "actions", "steps")}
        with plugins.plugin_errors(self._name, "be called with a step"):
            results = [np.asarray(x, float) for x in self._term.apply(steps._replace(**copies))]
        envs, seats = steps.rewards.shape
        if [x.shape for x in results] == [(seats,)] * envs and np.isfinite(results).all():
            return np.array(results)
        wrong = (x.tolist() for x in results if x.shape != (seats,) or not np.isfinite(x).all())
        found = next(wrong, f"{len(results)} rows for {envs} environments")
        raise InputError(
            f"{self._name} must give a finite reward for each of {seats} seats, not {found}."
        )


class OneByOne(_Wrapper):
    """Calls a plain `Reward` of its own for each environment."""

    def __init__(self, first: Reward, build: Callable[[], Reward]) -> None:
        super().__init__(first)
        self._rewards, self._build = [first], build

    def allocate(self, envs: int, seats: int) -> None:
        self._rewards += [self._build() for _ in range(envs - len(self._rewards))]

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        for env in envs:
            self._rewards[env].reset()

    def apply(self, steps: Transitions) -> Any:
        return [
            reward(
                Transition(
                    steps.rewards[env],
                    steps.actions[env],
                    steps.events.named(env),
                    {key: values[env] for key, values in steps.observations.items()},
                    steps.agents[env],
                    steps.share_done,
                    steps.events.of(env) if isinstance(reward, BatchedReward) else None,
                )
            )
            for env, reward in enumerate(self._rewards)
        ]
