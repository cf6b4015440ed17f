"""Bonuses that lead agents to rewards which are too rare to find by chance."""

from collections.abc import Mapping, Sequence

import numpy as np

from substrates_rl.engine.events import NO_PLAYER, ByKind, EventKind
from substrates_rl.errors import InputError
from substrates_rl.rewards.counts import Counts
from substrates_rl.rewards.events import by_seat
from substrates_rl.rewards.term import BatchedReward, Transitions

_RECENCY = 1 - 1 / 200  # What is left of a count after a step.
_NOT_NOVEL = ("zap", "sanctioning", "set_sanctioning_level", "removal_due_to_sanctioning")


class _Bonus(BatchedReward):
    def __init__(self, agents: int, bonus: float = 0.1) -> None:
        super().__init__(agents)
        if isinstance(bonus, bool) or not isinstance(bonus, int | float) or not bonus:
            raise InputError(f"the bonus must be a number other than 0, not {bonus!r}.")
        self._bonus = float(bonus)


class Novelty(_Bonus):
    """Pays for any event but a zap, divided by the player's recent count of that kind of event.

    Args:
        agents: The number of agents in the population.
        bonus: The amount for the first event of a kind.
    """

    event_fields = ()

    def allocate(self, envs: int, seats: int) -> None:
        self._counts, numbers = Counts(envs, seats, _RECENCY), dict[object, int]()

        def number_of(kind: EventKind) -> int:
            is_novel = kind.name.partition(".")[0] not in _NOT_NOVEL
            return numbers.setdefault((kind.name, kind.details), len(numbers)) if is_novel else -1

        self._numbers = ByKind(number_of)

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        self._counts.clear(envs)

    def apply(self, steps: Transitions) -> np.ndarray:
        if not len((events := steps.events).env):
            return steps.rewards
        keys, amounts = self._numbers(events), np.zeros(len(events.env))
        paid = (keys >= 0) & (events.seat != NO_PLAYER)
        counts = self._counts.add(events.env[paid], events.seat[paid], keys[paid], steps.steps)
        amounts[paid] = self._bonus / counts
        return steps.rewards + by_seat(events, amounts, steps.rewards.shape)


class _MovementBonus(_Bonus):
    observe = ("POSITION",)

    def allocate(self, envs: int, seats: int) -> None:
        self._places = np.zeros((envs, seats, 2), int)

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        self._places[envs] = observations["POSITION"][envs]

    def _moves(self, steps: Transitions) -> tuple[np.ndarray, np.ndarray]:
        """Returns the places before the step, and who walked. A longer move is a respawn."""
        before, self._places = self._places, steps.observations["POSITION"].astype(int)
        return before, np.abs(self._places - before).sum(-1) == 1


class Roaming(_MovementBonus):
    """Pays for entering a cell, divided by the square of the player's recent count of visits.

    Args:
        agents: The number of agents in the population.
        bonus: The amount for a first visit.
    """

    def allocate(self, envs: int, seats: int) -> None:
        super().allocate(envs, seats)
        self._counts = Counts(envs, seats, _RECENCY)

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        super().restart(envs, observations)
        self._counts.clear(envs)

    def apply(self, steps: Transitions) -> np.ndarray:
        (env, seat), rewards = self._moves(steps)[1].nonzero(), steps.rewards.copy()
        x, y = np.abs(self._places[env, seat].T)
        cells = (x + y) * (x + y + 1) // 2 + y  # Numbers the cells of a map of any size.
        rewards[env, seat] += self._bonus / self._counts.add(env, seat, cells, steps.steps) ** 2
        return rewards


class Approach(_MovementBonus):
    """Pays for each step towards the nearest other player, and fines each step away.

    Args:
        agents: The number of agents in the population.
        bonus: The amount for one step.
    """

    def apply(self, steps: Transitions) -> np.ndarray:
        before, has_walked = self._moves(steps)
        seats = np.arange(has_walked.shape[1])
        gaps = np.abs(np.stack([before, self._places])[:, :, :, None] - self._places[:, None]).sum(
            -1
        )
        gaps[:, :, seats, seats] = 2**30  # A player is not its own neighbour.
        was, now = gaps.min(-1)
        return steps.rewards + self._bonus * (was - now) * has_walked


class Stock(BatchedReward):
    """Pays the change in the worth of a player's INVENTORY.

    Args:
        agents: The number of agents in the population.
        worth: The worth of each item.
    """

    observe = ("INVENTORY",)

    def __init__(self, agents: int, worth: Sequence[float] = ()) -> None:
        super().__init__(agents)
        self._prices = np.array(worth, float)

    def allocate(self, envs: int, seats: int) -> None:
        self._worth = np.zeros((envs, seats))

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        if (items := observations["INVENTORY"].shape[2:]) != self._prices.shape:
            raise InputError(
                f"stock needs a `worth` for each of the {np.prod(items)} items in INVENTORY, "
                f"unlike {self._prices.tolist()}."
            )
        self._worth[envs] = observations["INVENTORY"][envs] @ self._prices

    def apply(self, steps: Transitions) -> np.ndarray:
        before, self._worth = self._worth, steps.observations["INVENTORY"] @ self._prices
        return steps.rewards + (self._worth - before)
