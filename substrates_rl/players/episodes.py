"""A batch of running episodes, and the interface of the players that fill their seats."""

import collections
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Protocol

import dm_env
import numpy as np

from substrates_rl._util.arrays import widened
from substrates_rl._util.seeds import derive_seed
from substrates_rl.engine.batch import Batch, LuaBatch
from substrates_rl.engine.events import NO_PLAYER, Event, EventKinds
from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.substrate import Substrate

NO_LIMIT = np.iinfo(np.int64).max
_LEAST_ROWS = 256


class Episodes:
    """Steps a `Batch`, keeps each episode's totals, and lets the seated players act.

    Attributes:
        batch: The environments.
        numbers: Each environment's number, among those of all workers.
        seeds: Each episode's seed.
        policies: The name of each seat's policy, [env][seat].
        actions: [env, seat]. Players write their next actions here before each step.
        returns: [env, seat], the sum of the rewards so far.
        steps: [env], so far.
        max_steps: [env]. An episode that has not ended is truncated there.
        outcomes: Each episode's `Outcome`, [env].
        running: Whether it is RUNNING, [env].
        history: Each step's actions and events, [env][step], unless it is None.
        decisions: A run's agents put their last value and action probabilities here, by environment
            and seat, unless it is None.
    """

    def __init__(
        self,
        substrate: Substrate,
        roles: Sequence[str],
        numbers: Sequence[int],
        sprite_sizes: Collection[int],
        kinds: EventKinds | None,
    ) -> None:
        """No episode runs until `begin`. Without `kinds`, events are not read."""
        envs, seats = len(numbers), len(roles)
        self.batch: Batch = LuaBatch(substrate, roles, envs, sprite_sizes, kinds)
        self.numbers, self.sprite_sizes, self.seeds = numbers, sprite_sizes, [0] * envs
        self.policies = [[""] * seats for _ in numbers]
        self.actions, self.returns = np.zeros((envs, seats), int), np.zeros((envs, seats))
        self.steps, self.max_steps = np.zeros(envs, int), np.full(envs, NO_LIMIT)
        self.outcomes, self.running = np.zeros(envs, int), np.zeros(envs, bool)
        self.history: list[list[tuple[np.ndarray, list[Event]]]] | None = None
        self.decisions: dict[tuple[int, int], tuple[float | None, np.ndarray]] | None = None
        self._players: dict[Team, Players] = {}
        # The rewards of each step since the oldest episode began, and each episode's first row.
        self._rewards, self._rows, self._starts = np.zeros((0, envs, seats)), 0, np.zeros(envs, int)
        self._counts = np.zeros((envs, seats + 1, 0), int)  # By kind. The last seat is NO_PLAYER.

    def begin(self, env: int, seed: int, variant: Substrate | None = None) -> None:
        """Starts an episode with every seat empty."""
        self.batch.reset(env, seed, variant)
        self.seeds[env], self.outcomes[env], self.running[env] = seed, Outcome.RUNNING, True
        self.actions[env] = self.returns[env] = self.steps[env] = self._counts[env] = 0
        self._starts[env] = self._rows
        if self.history is not None:
            self.history[env] = []

    def players_of(self, team: "Team") -> "Players":
        if team not in self._players:
            self._players[team] = team.players(self)
        return self._players[team]

    def seat(self, env: int, team: "Team", policies: dict[int, str]) -> None:
        """Gives some seats of an episode that has just begun to a team's policies."""
        for number, policy in policies.items():
            self.policies[env][number] = policy
        self.players_of(team).add([Seat(self, env, *seat) for seat in policies.items()])

    def act(self) -> None:
        """Lets the seated players set their `actions`."""
        for players in self._players.values():
            players.act()

    def step(self) -> None:
        """Advances every running episode by one step, with `actions`."""
        batch, running = self.batch, self.running
        batch.step(self.actions, running)
        self.returns += batch.rewards
        if self._rows == len(self._rewards):
            self._make_room()
        self._rewards[self._rows] = batch.rewards
        self._rows += 1
        self.steps += running
        if len((events := batch.events).env):
            self._counts = widened(self._counts, len(events.kinds))
            np.add.at(self._counts, (events.env, events.seat, events.kind), 1)
        if self.history is not None:
            for env in running.nonzero()[0].tolist():
                self.history[env].append((self.actions[env].copy(), events.named(env)))
        ended = running & np.logical_or(batch.outcomes, self.steps >= self.max_steps)
        if np.count_nonzero(ended):
            outcomes = batch.outcomes[ended]
            self.outcomes[ended] = np.where(outcomes, outcomes, Outcome.TRUNCATED)
            self.running = running & ~ended
            for players in self._players.values():
                players.release_ended()

    def close(self) -> None:
        """Unseats all players, who would otherwise keep the levels alive."""
        while self._players:
            self._players.popitem()[1].close()

    def reward_history(self, env: int) -> np.ndarray:
        """Returns an episode's rewards so far, [step, seat]."""
        return self._rewards[self._starts[env] :, env][: self.steps[env]].copy()

    def presence(self, env: int) -> np.ndarray:
        """Returns whether each player was on the map after each step, [step, seat]."""
        present = np.ones((self.steps[env], self.actions.shape[1]), bool)
        for step, seat, is_present in self.batch.presence_changes(env):
            present[step - 1 :, seat] = is_present
        return present

    def event_counts(self, env: int, seats: Sequence[int]) -> dict[str, float]:
        """Counts an episode's events by name: the mean over `seats`, and those of no player."""
        kinds, totals = self.batch.events.kinds, collections.Counter[str]()
        counts = self._counts[env, seats].sum(0) + len(seats) * self._counts[env, NO_PLAYER]
        for kind in counts.nonzero()[0].tolist():
            totals[kinds[kind].name] += int(counts[kind])
        return {name: totals[name] / len(seats) for name in sorted(totals)}

    def _make_room(self) -> None:
        first = self._starts.min()
        kept = self._rewards[first:]
        self._rewards = np.empty((2 * len(kept) + _LEAST_ROWS, *kept.shape[1:]))
        self._rewards[: len(kept)], self._rows = kept, len(kept)
        self._starts -= first


class Seat(NamedTuple):
    episodes: Episodes
    env: int
    number: int
    policy: str

    @property
    def seed(self) -> int:
        """The seed of this seat's own random stream."""
        return derive_seed(self.episodes.seeds[self.env], "seat", self.number)

    @property
    def running(self) -> bool:
        return self.episodes.running[self.env]

    def level(self, sprite_size: int) -> Level:
        return self.episodes.batch.level(self.env, sprite_size)

    def take(self, action: int) -> None:
        self.episodes.actions[self.env, self.number] = action

    def timestep(self, observation: Any) -> dm_env.TimeStep:
        """Builds Melting Pot's timestep: the first and the last have a discount of 0."""
        episodes, kinds = self.episodes, dm_env.StepType
        kind = kinds.MID if episodes.steps[self.env] else kinds.FIRST
        kind = kind if self.running else kinds.LAST
        reward = episodes.batch.rewards[self.env, self.number]
        return dm_env.TimeStep(kind, reward, float(kind is kinds.MID), observation)


class Players:
    """A team's policies in the seats of one batch. Seats come and go with their episodes."""

    def add(self, seats: Sequence[Seat]) -> None:
        """Takes seats of one episode."""
        raise NotImplementedError

    def act(self) -> None:
        """Sets each seat's action."""
        raise NotImplementedError

    def release_ended(self) -> None:
        """Gives up the seats whose episodes have just ended."""
        raise NotImplementedError

    def close(self) -> None:
        """Closes what it has built."""


class Team(Protocol):
    """Policies that are stepped together, in any number of seats of any number of episodes."""

    @property
    def sprite_size(self) -> int | None:
        """The sprite size of the level that it observes, or None if it observes nothing."""

    def players(self, episodes: Episodes) -> Players: ...


def places_of(seats: Sequence[Seat]) -> tuple[Batch, np.ndarray, np.ndarray]:
    """Returns the seats' batch, their environments and their numbers, for an `ObservationBatch`."""
    envs, numbers = np.array([[(seat.env, seat.number) for seat in seats]]).transpose(2, 0, 1)
    return seats[0].episodes.batch, envs, numbers
