"""Melting Pot's Policy interface, and two policies that need no training."""

import random
from typing import Any, Protocol, runtime_checkable

import dm_env


@runtime_checkable
class Policy(Protocol):
    """The protocol of a policy for one seat, as in Melting Pot.

    One object may fill several seats of an episode, so it should keep everything that changes
    during an episode in the state, and not on `self`.
    """

    def initial_state(self) -> Any:
        """Returns one seat's state at the start of an episode."""
        ...

    def step(self, timestep: dm_env.TimeStep, prev_state: Any, /) -> tuple[int, Any]:
        """Selects an action.

        Args:
            timestep: One seat's timestep. Its observation is a dict of arrays, and its reward and
                discount are 0 on the first step. The action for an episode's last one is not used.
            prev_state: The state from `initial_state` or from the previous step.

        Returns:
            An index into the action set, and the next state.
        """
        ...

    def close(self) -> None:
        """Releases the policy's resources. An object that you pass in is yours to close."""
        ...


class NoopPolicy:
    """A Policy that always takes action 0, the no-op."""

    def initial_state(self) -> None:
        return None

    def step(self, timestep: dm_env.TimeStep, prev_state: None) -> tuple[int, None]:
        """Returns action 0 and no state."""
        return 0, None

    def close(self) -> None:
        """Does nothing."""
        pass


class RandomPolicy:
    """A Policy that selects actions uniformly at random.

    Args:
        actions: The size of the substrate's action set.
    """

    def __init__(self, actions: int) -> None:
        self._actions = actions

    def initial_state(self) -> random.Random:
        """Returns a generator for one episode, seeded from Python's global `random`."""
        return random.Random(random.getrandbits(64))

    def step(self, timestep: dm_env.TimeStep, prev_state: random.Random) -> tuple[int, Any]:
        """Returns an action drawn from the generator `prev_state`, and that generator."""
        return prev_state.randrange(self._actions), prev_state

    def close(self) -> None:
        """Does nothing."""
        pass
