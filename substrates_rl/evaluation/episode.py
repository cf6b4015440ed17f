"""One episode of a scenario, and the interface of whoever fills its seats."""

import collections
from collections.abc import Callable, Collection, Sequence
from typing import Any, NamedTuple, Protocol

import dm_env
import numpy as np

from substrates_rl.engine.events import Event, seat_events
from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.seeds import derive_seed
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import RunError


class Episode:
    """Runs one level for each sprite size that is asked for, in lockstep.

    The engine's small sprites cannot be derived from its large ones, but two levels with one seed
    and the same actions play the same episode.
    """

    def __init__(
        self, substrate: Substrate, roles: Sequence[str], sprite_sizes: Collection[int], seed: int
    ) -> None:
        self.seed = seed
        self.levels: dict[int, Level] = {s: substrate.level(roles, s) for s in sorted(sprite_sizes)}
        for level in self.levels.values():
            level.reset(seed)
        self.actions = np.zeros(len(roles), int)  # Players write here before each step.
        self.rewards = np.zeros(len(roles))
        self.returns = np.zeros(len(roles))
        self.events: list[collections.Counter[str]] = [collections.Counter() for _ in roles]
        self.last_events: list[Event] = []
        self.steps = 0
        self.outcome = Outcome.RUNNING

    @property
    def running(self) -> bool:
        return self.outcome is Outcome.RUNNING

    def step(self) -> None:
        main, *others = self.levels.values()
        self.outcome = main.step(self.actions)
        for level in others:
            if level.step(self.actions) != self.outcome or (level.rewards != main.rewards).any():
                raise RunError("two sprite sizes of one episode have drifted apart.")
        self.steps += 1
        self.rewards = main.rewards
        self.returns += self.rewards
        self.last_events = list(seat_events(main.events()))
        for name, seat in self.last_events:
            if seat is None:
                for counts in self.events:
                    counts[name] += 1
            elif 0 <= seat < len(self.events):
                self.events[seat][name] += 1


class Seat(NamedTuple):
    episode: Episode
    number: int
    policy: str

    @property
    def seed(self) -> int:
        """For this seat's own random stream."""
        return derive_seed(self.episode.seed, "seat", self.number)

    def timestep(self, observation: Any) -> dm_env.TimeStep:
        """As Melting Pot gives it to a policy: reward and discount are 0 on the first step."""
        first = self.episode.steps == 0
        step_type = dm_env.StepType.FIRST if first else dm_env.StepType.MID
        reward = self.episode.rewards[self.number]
        return dm_env.TimeStep(step_type, reward, 0.0 if first else 1.0, observation)


Players = Callable[[], None]  # Sets `episode.actions` for each of its seats that is still running.


class Team(Protocol):
    """Policies that are stepped together, in any number of seats of any number of episodes."""

    @property
    def sprite_size(self) -> int | None:
        """Of the level that it looks at; None if it is blind."""

    def players(self, seats: Sequence[Seat]) -> Players: ...
