"""The Policy interface, in Melting Pot's own shape, and two policies that need no training."""

import random
from typing import Any, Protocol, runtime_checkable

import dm_env


@runtime_checkable
class Policy(Protocol):
    """Plays one seat. All that changes in an episode lives in the state, so it can fill several."""

    def initial_state(self) -> Any: ...

    def step(self, timestep: dm_env.TimeStep, prev_state: Any, /) -> tuple[int, Any]: ...

    def close(self) -> None: ...


class NoopPolicy:
    def initial_state(self) -> None:
        return None

    def step(self, timestep: dm_env.TimeStep, prev_state: None) -> tuple[int, None]:
        return 0, None

    def close(self) -> None:
        pass


class RandomPolicy:
    """Picks uniformly. Each episode's stream is seeded from Python's global `random`."""

    def __init__(self, actions: int) -> None:
        self._actions = actions

    def initial_state(self) -> random.Random:
        return random.Random(random.getrandbits(64))

    def step(self, timestep: dm_env.TimeStep, prev_state: random.Random) -> tuple[int, Any]:
        return prev_state.randrange(self._actions), prev_state

    def close(self) -> None:
        pass
