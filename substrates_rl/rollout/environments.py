"""A batch of training environments, addressed by agent rather than by seat."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.engine.events import Event, seat_events
from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.seeds import derive_seed
from substrates_rl.rollout.pulse import beat
from substrates_rl.rollout.seating import NO_AGENT, NO_SEAT, Seating


class FinishedEpisode(NamedTuple):
    env: int
    steps: int
    returns: np.ndarray  # [agent], in the substrate's rewards; NaN for an agent that sat out.
    events: dict[str, float]  # For each of the population's seats; those of the world, in all.
    training_returns: np.ndarray  # As `returns`, in the rewards that were learned from.


class TimeLimit(NamedTuple):
    """Truncates training episodes."""

    steps: int
    envs: int

    def first(self, env: int) -> int:
        """First episodes are staggered, so that every rollout shows all phases of an episode."""
        return math.ceil(self.steps * (env + 1) / self.envs)


class Environments:
    """An episode depends on (seed, env, its index) alone.

    An agent that sits an episode out is shown some other seat's view, and its action is dropped.
    """

    def __init__(
        self,
        adapter: Adapter,
        seating: Seating,
        levels: Sequence[Level],
        seed: int,
        envs: Sequence[int],
        episodes_started: Sequence[int],
        as_tiles: bool = True,
        read_events: bool = True,
        limit: TimeLimit | None = None,
    ) -> None:
        self._limit = limit
        self._limits = [limit.first(env) if limit else math.inf for env in envs]
        self._seating = seating
        self._seed = seed
        self._envs = envs
        self._read_events = read_events
        self._returns = np.zeros((seating.agents, len(envs)))
        self._steps = np.zeros(len(envs), int)
        self._counts: list[collections.Counter[Event]] = [collections.Counter() for _ in envs]
        self._actions = np.zeros((len(envs), len(seating.roles) + 1), int)  # The last is NO_SEAT's.
        self.levels = levels
        self.seats = np.zeros((seating.agents, len(envs)), int)  # [agent, env]
        self.actions = self._actions[:, :-1]  # [env, seat], of the last step, with co-players' too.
        self.events: list[list[Event]] = [[] for _ in envs]  # Of the last step.
        self.episodes_started = list(episodes_started)
        self.observations = ObservationBatch(adapter, self.seats.shape, as_tiles)
        for column in range(len(envs)):
            self._begin(column)

    @property
    def playing(self) -> np.ndarray:
        return self.seats != NO_SEAT

    def agents_by_seat(self, column: int) -> np.ndarray:
        agents = np.full(len(self._seating.roles) + 1, NO_AGENT)
        agents[self.seats[:, column]] = np.arange(self._seating.agents)
        return agents[:-1]

    def by_agent(self, by_seat: Sequence[np.ndarray]) -> np.ndarray:
        """[env, seat] -> [agent, env], with 0 for agents that sit out."""
        return np.array(by_seat)[np.arange(len(self.levels)), self.seats] * self.playing

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Actions [agent, env] -> rewards [agent, env] and an `Outcome` for each environment."""
        self._actions[np.arange(len(self.levels)), self.seats] = actions
        outcomes = []
        for column, level in enumerate(self.levels):
            beat()
            outcome = level.step(self.actions[column])
            is_cut = outcome == Outcome.RUNNING and self._steps[column] + 1 >= self._limits[column]
            outcomes.append(Outcome.TRUNCATED if is_cut else outcome)
            raw = self._read_events and level.events()
            self.events[column] = events = list(seat_events(raw)) if raw else []
            if events:
                self._counts[column].update(events)
        rewards = self.by_agent([level.rewards for level in self.levels])
        self._returns += rewards
        self._steps += 1
        return rewards, np.array(outcomes)

    def observe(self) -> None:
        """Fills `observations`. An episode that has ended shows its last frame until `restart`."""
        self.observations.write_levels(self.levels, self.seats)

    def restart(self, outcomes: np.ndarray) -> list[FinishedEpisode]:
        finished = []
        for column in np.flatnonzero(outcomes != Outcome.RUNNING).tolist():
            returns = np.where(self.playing[:, column], self._returns[:, column], np.nan)
            steps, events = int(self._steps[column]), self._per_capita(self._counts[column])
            finished.append(FinishedEpisode(self._envs[column], steps, returns, events, returns))
            self._limits[column] = self._limit.steps if self._limit else math.inf
            self._begin(column)
        return finished

    def _per_capita(self, counts: collections.Counter[Event]) -> dict[str, float]:
        own = self._seating.own_seats
        totals: dict[str, float] = collections.defaultdict(float)
        for (name, seat), count in counts.items():
            if seat is None or seat in own:
                totals[name] += count if seat is None else count / len(own)
        return dict(totals)

    def _begin(self, column: int) -> None:
        seed = derive_seed(self._seed, "train", self._envs[column], self.episodes_started[column])
        self.episodes_started[column] += 1
        beat()
        self.levels[column].reset(seed)
        self.observations.forget_level(self.levels[column])
        self.seats[:, column] = self._seating.draw(seed)
        self._returns[:, column] = 0
        self._steps[column] = 0
        self._counts[column].clear()
