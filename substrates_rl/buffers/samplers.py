"""Uniform and prioritised sampling of an agent's sequences from a replay."""

import dataclasses
from typing import Protocol

import numpy as np

_LEAST_PRIORITY = 1e-6  # So that every sequence can still be drawn.


class Sampler(Protocol):
    def __call__(
        self, priorities: np.ndarray, count: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Draws `count` indices of `priorities`, with replacement, and a loss weight for each."""


def uniform(
    priorities: np.ndarray, count: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    return generator.integers(len(priorities), size=count), np.ones(count)


@dataclasses.dataclass(frozen=True)
class Prioritised:
    """Prioritised sampling, with importance weights.

    P ∝ priority ** priority_exponent, and weight ∝ P ** -importance_exponent, with mean 1.
    An infinite priority, which a new sequence has, counts as the highest finite one.
    """

    priority_exponent: float
    importance_exponent: float

    def __call__(
        self, priorities: np.ndarray, count: int, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        highest = priorities.max(where=np.isfinite(priorities), initial=_LEAST_PRIORITY)
        mass = (
            np.fmin(priorities.clip(_LEAST_PRIORITY), highest).astype(float)
            ** self.priority_exponent
        )
        chosen = generator.choice(len(mass), count, p=mass / mass.sum())
        weights = mass[chosen] ** -self.importance_exponent
        return chosen, weights / weights.mean()
