"""A batch of environments, which training, evaluation and the environment APIs all step."""

import abc
from collections.abc import Collection, Sequence

import numpy as np

from substrates_rl.engine.events import EventKinds, Events
from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import RunError
from substrates_rl.runtime.heartbeat import beat


class Batch(abc.ABC):
    """Many environments with one seating, as arrays. A single environment is a batch of one.

    Attributes:
        rewards: Of the last step, [env, seat]. They are 0 where no step was taken.
        outcomes: The `Outcome` of each environment's last step, [env].
        events: Those of the last step.
    """

    rewards: np.ndarray
    outcomes: np.ndarray
    events: Events

    @abc.abstractmethod
    def reset(self, env: int, seed: int, variant: Substrate | None = None) -> None:
        """Starts the episode that `seed` determines. A `variant` keeps the shapes and actions."""

    @abc.abstractmethod
    def step(self, actions: np.ndarray, running: np.ndarray) -> None:
        """Advances the environments that are `running` [env], by `actions` [env, seat]."""

    @abc.abstractmethod
    def observe(self, key: str) -> np.ndarray:
        """Returns an observation that is not an image, [env, seat, ...]."""

    @abc.abstractmethod
    def level(self, env: int, sprite_size: int) -> Level:
        """Returns one environment's current episode, from which adapters draw their images."""

    @abc.abstractmethod
    def presence_changes(self, env: int) -> list[tuple[int, int, bool]]:
        """Lists (step, seat, is present) for each time that a player left the map or came back."""


class LuaBatch(Batch):
    """Steps each environment in DMLab2D, in turn.

    An environment runs one level for each sprite size, because the engine's small sprites cannot be
    derived from its large ones. Levels with one seed and the same actions play the same episode.
    """

    def __init__(
        self,
        substrate: Substrate,
        roles: Sequence[str],
        envs: int,
        sprite_sizes: Collection[int],
        kinds: EventKinds | None,
    ) -> None:
        """Without `kinds`, events are not read."""
        self._substrate, self._roles, self._sizes = substrate, roles, sorted(sprite_sizes)
        self._reads_events, self._kinds = kinds is not None, kinds or EventKinds()
        self._levels: list[list[Level]] = [[] for _ in range(envs)]  # [env][sprite size]
        self.rewards = np.zeros((envs, len(roles)))
        self.outcomes = np.zeros(envs, int)
        self.events = self._none = self._kinds.events([])

    def reset(self, env: int, seed: int, variant: Substrate | None = None) -> None:
        beat()
        # The old levels are freed before the new ones are built, to keep the peak memory down.
        self._levels[env] = [
            (variant or self._substrate).level(self._roles, x) for x in self._sizes
        ]
        for level in self._levels[env]:
            level.reset(seed)
        self.rewards[env], self.outcomes[env] = 0, Outcome.RUNNING

    def step(self, actions: np.ndarray, running: np.ndarray) -> None:
        self.rewards, raised = np.zeros(self.rewards.shape), []
        for env in running.nonzero()[0].tolist():
            beat()
            main, *others = self._levels[env]
            self.outcomes[env] = outcome = main.step(actions[env])
            self.rewards[env] = main.rewards
            for level in others:
                if level.step(actions[env]) != outcome or (level.rewards != main.rewards).any():
                    raise RunError("one episode played differently at two sprite sizes.")
            if self._reads_events and (events := main.events()):
                raised.append((env, events))
        self.events = self._kinds.events(raised, len(self._roles)) if raised else self._none

    def observe(self, key: str) -> np.ndarray:
        return np.array([levels[0].observe_all(key) for levels in self._levels])

    def level(self, env: int, sprite_size: int) -> Level:
        return self._levels[env][self._sizes.index(sprite_size)]

    def presence_changes(self, env: int) -> list[tuple[int, int, bool]]:
        return self._levels[env][0].presence_changes()
