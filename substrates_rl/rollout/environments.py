"""A batch of training environments, addressed by agent rather than by seat."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.engine.level import Outcome
from substrates_rl.engine.seeds import derive_seed


class FinishedEpisode(NamedTuple):
    env: int
    steps: int
    returns: np.ndarray  # [agent]


def shuffle_seats(roles: Sequence[str], seed: int) -> np.ndarray:
    """Each agent's seat for an episode: a random one of those with the agent's role."""
    generator = np.random.default_rng(seed)
    seats = np.arange(len(roles))
    for role in dict.fromkeys(roles):
        same = np.flatnonzero(np.array(roles) == role)
        seats[same] = generator.permutation(same)
    return seats


class Environments:
    """Agent i has the role `roles[i]`. An episode depends on (seed, env, its index) alone."""

    def __init__(
        self,
        adapter: Adapter,
        roles: Sequence[str],
        seed: int,
        envs: Sequence[int],
        episodes_started: Sequence[int],
        as_tiles: bool,
    ) -> None:
        self._roles = roles
        self._seed = seed
        self._envs = envs
        self._levels = [adapter.level(roles) for _ in envs]
        self._returns = np.zeros((len(roles), len(envs)))
        self._steps = np.zeros(len(envs), int)
        self.seats = np.zeros((len(roles), len(envs)), int)  # [agent, env]
        self.episodes_started = list(episodes_started)
        self.observations = ObservationBatch(adapter, self.seats.shape, as_tiles)
        for column in range(len(envs)):
            self._begin(column)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions [agent, env] -> rewards [agent, env] and an `Outcome` for each environment."""
        places = np.arange(len(self._levels)), self.seats
        by_seat = np.empty(actions.shape[::-1], int)
        by_seat[places] = actions
        outcomes = np.array(
            [level.step(own) for level, own in zip(self._levels, by_seat, strict=True)]
        )
        rewards = np.array([level.rewards for level in self._levels])[places]
        self._returns += rewards
        self._steps += 1
        return rewards, outcomes

    def observe(self) -> None:
        """Fills `observations`. An episode that has ended shows its last frame until `restart`."""
        self.observations.write_levels(self._levels, self.seats)

    def restart(self, outcomes: np.ndarray) -> list[FinishedEpisode]:
        finished = []
        for column in np.flatnonzero(outcomes != Outcome.RUNNING).tolist():
            steps, returns = int(self._steps[column]), self._returns[:, column].copy()
            finished.append(FinishedEpisode(self._envs[column], steps, returns))
            self._begin(column)
        return finished

    def _begin(self, column: int) -> None:
        seed = derive_seed(self._seed, "train", self._envs[column], self.episodes_started[column])
        self.episodes_started[column] += 1
        self._levels[column].reset(seed)
        self.observations.forget_level(self._levels[column])
        self.seats[:, column] = shuffle_seats(self._roles, seed)
        self._returns[:, column] = 0
        self._steps[column] = 0
