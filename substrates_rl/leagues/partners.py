"""A league's partners, and the learner's returns beside each."""

import dataclasses
import statistics
from typing import Any, Literal, Self

IDLE, RANDOM, PAST, DIVERSE = "idle", "random", "past", "diverse"
_RECENT, _BEST = 8, 3


@dataclasses.dataclass(frozen=True)
class SwitchRule:
    """The preferences that a partner follows, and when it changes them.

    Attributes:
        first: The preferences at an episode's start.
        second: Those that it switches to.
        switch_step: It switches for good at this step, if that is not 0.
        patience: It switches once it has been harmed this often, if that is not 0.
        grudge: The steps after which a harmed partner returns to `first`. 0 is never.
    """

    first: tuple[float, ...]
    second: tuple[float, ...]
    switch_step: int = 0
    patience: int = 0
    grudge: int = 0


@dataclasses.dataclass(frozen=True)
class Record:
    """The learners' per-capita reward for 1,000 steps, in the episodes beside one partner.

    Attributes:
        episodes: The number of those episodes.
        recent: The rewards in the last 8.
        best: The rewards in the best 3.
    """

    episodes: int = 0
    recent: tuple[float, ...] = ()
    best: tuple[float, ...] = ()

    @property
    def regret(self) -> float | None:
        """The mean of `best` less the mean of `recent`, or None until they can differ."""
        if self.episodes <= _BEST:
            return None
        return max(0.0, statistics.fmean(self.best) - statistics.fmean(self.recent))

    def after(self, reward: float) -> "Record":
        """Adds an episode.

        Args:
            reward: Its per-capita reward for 1,000 steps.

        Returns:
            The new record.
        """
        best = tuple(sorted((*self.best, reward))[-_BEST:])
        return Record(self.episodes + 1, (*self.recent, reward)[-_RECENT:], best)


@dataclasses.dataclass(frozen=True)
class Partner:
    """A member of a league's pool. It can fill any number of seats, in any role.

    Attributes:
        name: Its name in the metrics.
        kind: "idle", "random", "past" (a snapshot of the learner) or "diverse".
        agent_steps: The run's agent steps when its weights were frozen.
        slot: Where the pool keeps those weights, or None if it has none.
        conduct: A diverse partner's preferences.
        minority: The record of episodes in which up to half of the seats learned.
        majority: The record of the other episodes.
    """

    name: str
    kind: Literal["idle", "random", "past", "diverse"]
    agent_steps: int = 0
    slot: int | None = None
    conduct: SwitchRule | None = None
    minority: Record = Record()
    majority: Record = Record()

    @classmethod
    def from_dict(cls, values: dict[str, Any]) -> Self:
        """Rebuilds a partner.

        Args:
            values: The result of `dataclasses.asdict`.

        Returns:
            The partner.
        """
        parts: dict[str, Any] = {side: Record(**values[side]) for side in ("minority", "majority")}
        parts["conduct"] = values["conduct"] and SwitchRule(**values["conduct"])
        return cls(**values | parts)


def side(learners: int, seats: int) -> Literal["minority", "majority"]:
    """Names the record of a `Partner` that an episode counts in."""
    return "majority" if 2 * learners > seats else "minority"
