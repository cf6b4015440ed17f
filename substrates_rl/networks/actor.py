"""Chooses actions for a stack of agents. Training and evaluation both act through this."""

from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.networks.behaviour import SAMPLING, Behaviour
from substrates_rl.networks.kernels.acting import log_softmax, sample
from substrates_rl.networks.network import CONDITIONING, VECTOR, Network
from substrates_rl.networks.routing import RoutedStep
from substrates_rl.networks.step import StepFunction, bind_step


class Memory(NamedTuple):
    """The state that each seat carries between steps, all [agent, batch, ...]."""

    state: list[np.ndarray]
    previous_action: np.ndarray
    first: np.ndarray


class Decision(NamedTuple):
    action: np.ndarray  # [agent, batch], as are the next two.
    log_prob: np.ndarray
    value: np.ndarray
    memory: Memory
    logits: np.ndarray  # [agent, batch, action], normalised
    features: np.ndarray  # The core's outputs, [agent, batch, feature]


def fresh_memory(network: Network, agents: int, batch: int) -> Memory:
    shape = (agents, batch)
    state = [leaf.numpy() for leaf in network.initial_state(*shape)]
    return Memory(state, np.zeros(shape, np.int64), np.ones(shape, bool))


class Actor:
    """Samples actions for a stack of agents.

    It is valid while `weights` [agent, size] do not change and the tile dictionaries only grow.
    """

    def __init__(
        self,
        network: Network,
        weights: torch.Tensor,
        all_equal: bool = False,
        behaviour: Behaviour | None = None,
    ) -> None:
        """With `all_equal`, only the first row of `weights` is read, and all seats form a batch."""
        self._behaviour = behaviour or network.behaviour
        self._stack = 1 if all_equal else len(weights)
        self._step: StepFunction = bind_step(network, weights[: self._stack])

    def act(
        self,
        observations: ObservationBatch,
        memory: Memory,
        draws: np.ndarray,
        conditioning: np.ndarray | None = None,
    ) -> Decision:
        """Chooses each seat's action for one step.

        `draws` [agent, batch] are uniform in 0..1, so each seat can have its own random stream.
        `conditioning` [agent, batch, size] is for a network that has that input.
        """
        seats, stacked = draws.shape, (self._stack, draws.size // self._stack)
        arrays = {**observations.frames, VECTOR: observations.vector}
        if conditioning is not None:
            arrays[CONDITIONING] = conditioning
        logits, value, state, features = self._step(
            {key: _regrouped(array, stacked) for key, array in arrays.items()},
            observations.tiles(),
            _regrouped(memory.previous_action, stacked),
            _regrouped(memory.first, stacked),
            [_regrouped(leaf, stacked) for leaf in memory.state],
        )
        logits = logits.reshape(draws.size, -1)
        if self._behaviour == SAMPLING:
            log_probs = log_softmax(logits)
        else:
            log_probs = self._behaviour.log_probs(torch.tensor(logits)).numpy()
        action, log_prob = (column.reshape(seats) for column in sample(log_probs, draws.ravel()))
        memory = Memory([_regrouped(leaf, seats) for leaf in state], action, np.zeros(seats, bool))
        return Decision(
            action,
            log_prob,
            value.reshape(seats),
            memory,
            log_probs.reshape(*seats, -1),
            _regrouped(features, seats),
        )


class RoutedActor(Actor):
    """An actor whose seats each use any row of `weights`. Call `route` before `act`."""

    def __init__(
        self, network: Network, weights: torch.Tensor, behaviour: Behaviour | None = None
    ) -> None:
        self._behaviour, self._stack = behaviour or network.behaviour, 1
        self._step = self._routed = RoutedStep(network, weights)

    def route(self, rows: np.ndarray) -> None:
        """Sets each seat's row, [agent, batch]. A seat with a negative one gets logits of 0."""
        self._routed.route(rows.ravel())


def _regrouped(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return array if len(array) == shape[0] else array.reshape(shape + array.shape[2:])
