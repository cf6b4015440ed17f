"""One episode of a scenario, and the interface of the players that fill its seats."""

import collections
import math
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

import dm_env
import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.engine.events import Event, seat_events
from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import RunError
from substrates_rl.runtime.heartbeat import beat

_FIRST_STEPS = 1024  # The history of rewards doubles as it fills.


class Episode:
    """One running episode. Training, evaluation and the environment APIs all step this class.

    It runs one level for each sprite size in lockstep, because the engine's small sprites cannot be
    derived from its large ones. Levels with one seed and the same actions play the same episode.

    Attributes:
        actions: [seat]. Players write their next actions here before each step.
        rewards: [seat], of the last step.
        returns: [seat], the sum of the rewards so far.
        last_events: The events of the last step.
        raw_events: The same, as the engine gives them.
        event_counts: How often each event has happened so far.
        history: Each step's actions and events are added here, unless it is None.
        decisions: A run's agents put their last value and action probabilities here by seat,
            unless it is None.
        at_end: Each of these is called after the last step.
    """

    def __init__(
        self,
        substrate: Substrate,
        roles: Sequence[str],
        sprite_sizes: Collection[int],
        seed: int,
        read_events: bool = True,
    ) -> None:
        self.seed = seed
        self.levels: dict[int, Level] = {s: substrate.level(roles, s) for s in sorted(sprite_sizes)}
        for level in self.levels.values():
            level.reset(seed)
        self._main, *self._others = self.levels.values()
        self._read_events = read_events
        self.max_steps = math.inf  # The episode is truncated here, if it has not ended.
        self.actions = np.zeros(len(roles), int)
        self.rewards = np.zeros(len(roles))
        self.returns = np.zeros(len(roles))
        self.last_events: list[Event] = []
        self.raw_events: list[tuple[str, list[Any]]] = []
        self.event_counts: collections.Counter[Event] = collections.Counter()
        self.history: list[tuple[np.ndarray, list[Event]]] | None = None
        self.decisions: dict[int, tuple[float | None, np.ndarray]] | None = None
        self.at_end: list[Callable[[], None]] = []
        self._rewards = np.empty((_FIRST_STEPS, len(roles)))
        self.steps = 0
        self.outcome = Outcome.RUNNING

    @property
    def running(self) -> bool:
        return self.outcome is Outcome.RUNNING

    @property
    def reward_history(self) -> np.ndarray:
        """The rewards so far, [step, seat]."""
        return self._rewards[: self.steps]

    def presence(self) -> np.ndarray:
        """Returns whether each player was on the map after each step, [step, seat]."""
        present = np.ones(self.reward_history.shape, bool)
        for step, seat, is_present in self._main.presence_changes():
            present[step - 1 :, seat] = is_present
        return present

    def step(self) -> None:
        """Advances every level by one step, with `actions`."""
        beat()
        main = self._main
        outcome = main.step(self.actions)
        for level in self._others:
            if level.step(self.actions) != outcome or (level.rewards != main.rewards).any():
                raise RunError("one episode played differently at two sprite sizes.")
        if self.steps == len(self._rewards):
            self._rewards = np.concatenate([self._rewards, self._rewards])
        self._rewards[self.steps] = main.rewards
        self.steps += 1
        is_cut = outcome is Outcome.RUNNING and self.steps >= self.max_steps
        self.outcome = Outcome.TRUNCATED if is_cut else outcome
        self.rewards = main.rewards
        self.returns += self.rewards
        self.raw_events = raw = main.events() if self._read_events else []
        self.last_events = list(seat_events(raw)) if raw else []
        if raw:
            self.event_counts.update(self.last_events)
        if self.history is not None:
            self.history.append((self.actions.copy(), self.last_events))
        while self.at_end and not self.running:
            self.at_end.pop(0)()

    def events_of(self, seat: int) -> dict[str, int]:
        """Returns the counts of this seat's events, and of those that name no player."""
        return {e.name: count for e, count in self.event_counts.items() if e.seat in (seat, None)}


class Seat(NamedTuple):
    episode: Episode
    number: int
    policy: str

    @property
    def seed(self) -> int:
        """The seed of this seat's own random stream."""
        return derive_seed(self.episode.seed, "seat", self.number)

    def timestep(self, observation: Any) -> dm_env.TimeStep:
        """Builds Melting Pot's timestep: the first and the last have a discount of 0."""
        episode, kinds = self.episode, dm_env.StepType
        kind = kinds.LAST if not episode.running else kinds.MID if episode.steps else kinds.FIRST
        discount = float(kind is kinds.MID)
        return dm_env.TimeStep(kind, episode.rewards[self.number], discount, observation)


Players = Callable[[], None]  # Sets `episode.actions` for each of its seats that is still running.


class Team(Protocol):
    """Policies that are stepped together, in any number of seats of any number of episodes."""

    @property
    def sprite_size(self) -> int | None:
        """The sprite size of the level that it observes, or None if it observes nothing."""

    def players(self, seats: Sequence[Seat]) -> Players: ...


class SeatBatch(Protocol):
    """A team's players in episodes that start and end at different times."""

    def add(self, seats: Sequence[Seat]) -> None: ...

    def drop_ended(self) -> None:
        """Releases the seats whose episodes have ended."""

    def __call__(self) -> None: ...


def all_of(players: Sequence[Players]) -> Players:
    """Joins several groups of players into one."""

    def act() -> None:
        for own in players:
            own()

    return act


def levels_of(
    seats: Sequence[Seat], sprite_size: int
) -> tuple[list[Level], np.ndarray, np.ndarray]:
    """Returns the seats' distinct levels, and each seat's index among them and its number."""
    own = [seat.episode.levels[sprite_size] for seat in seats]
    levels = list(dict.fromkeys(own))
    return levels, np.array(list(map(levels.index, own))), np.array([s.number for s in seats])
