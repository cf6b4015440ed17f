"""Counts what each seat has had in its episode, for bonuses that shrink with repetition."""

import numpy as np

from substrates_rl._util.arrays import widened


class Counts:
    """A count for each environment, seat and key, which shrinks by `decay` with each step."""

    def __init__(self, envs: int, seats: int, decay: float = 1.0) -> None:
        self._decay = decay
        self._counts = np.zeros((envs, seats + 1, 0))  # The last seat is for events of no player.
        self._steps = np.zeros((envs, seats + 1, 0), int)  # At which each was last raised.

    def clear(self, envs: list[int]) -> None:
        self._counts[envs] = self._steps[envs] = 0

    def add(
        self, env: np.ndarray, seat: np.ndarray, key: np.ndarray, steps: np.ndarray
    ) -> np.ndarray:
        """Adds 1 for each item, and returns its count after that. `steps` is [env]."""
        width = key.max(initial=0) + 1
        self._counts, self._steps = widened(self._counts, width), widened(self._steps, width)
        place, now = (env, seat, key), steps[env]
        before = self._counts[place] * self._decay ** (now - self._steps[place])
        self._counts[place], self._steps[place] = before, now
        np.add.at(self._counts, place, 1)
        return (
            1 + before + _earlier_repeats(np.ravel_multi_index(place, self._counts.shape, "wrap"))
        )


def _earlier_repeats(items: np.ndarray) -> np.ndarray:
    """Counts, for each item, the equal ones before it."""
    order, repeats = items.argsort(kind="stable"), np.empty_like(items)
    ordered = items[order]
    repeats[order] = np.arange(len(items)) - ordered.searchsorted(ordered)
    return repeats
