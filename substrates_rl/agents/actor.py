"""Chooses actions for a stack of agents. Training and evaluation both act through this."""

from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.agents.cores import State
from substrates_rl.agents.network import VECTOR, Inputs, Network


class Memory(NamedTuple):
    """What each seat carries from one step to the next, all [agent, batch, ...]."""

    state: State
    previous_action: np.ndarray
    first: np.ndarray


class Decision(NamedTuple):
    action: np.ndarray  # [agent, batch], as are the next two.
    log_prob: np.ndarray
    value: np.ndarray
    memory: Memory


def fresh_memory(network: Network, agents: int, batch: int) -> Memory:
    shape = (agents, batch)
    return Memory(network.initial_state(*shape), np.zeros(shape, np.int64), np.ones(shape, bool))


class Actor:
    """Valid while `weights` [agent, size] stand still and the batch's dictionaries only grow."""

    def __init__(self, network: Network, weights: torch.Tensor, all_equal: bool = False) -> None:
        """If the rows are `all_equal`, every seat joins one batch, and one row is read."""
        self._stack = 1 if all_equal else len(weights)
        with torch.no_grad():
            self._forward = network.bind(network.layout.views(weights[: self._stack]), frozen=True)

    def act(self, observations: ObservationBatch, memory: Memory, draws: np.ndarray) -> Decision:
        """`draws` [agent, batch] are uniform in 0..1, so that each seat can have its own stream."""
        seats, steps = draws.shape, (self._stack, 1, draws.size // self._stack)

        def as_step(array: np.ndarray) -> torch.Tensor:
            return torch.from_numpy(array.reshape(steps + array.shape[2:]))

        arrays = {**observations.frames, VECTOR: observations.vector}
        inputs = Inputs(
            {key: as_step(array) for key, array in arrays.items()},
            {key: torch.from_numpy(tiles) for key, tiles in observations.tiles().items()},
            as_step(memory.previous_action),
            as_step(memory.first),
        )
        with torch.inference_mode():
            logits, value, state = self._forward(inputs, _regrouped(memory.state, steps[::2]))
            log_probs = logits.log_softmax(-1).numpy().reshape(*seats, -1)
            state = _regrouped(state, seats)
        bounds = np.exp(log_probs, dtype=np.float64).cumsum(-1)
        action = (bounds[..., :-1] <= draws[..., None] * bounds[..., -1:]).sum(-1)
        rows = log_probs.reshape(action.size, -1)
        log_prob = rows[np.arange(action.size), action.ravel()].reshape(action.shape)
        memory = Memory(state, action, np.zeros(action.shape, bool))
        return Decision(action, log_prob, value.numpy().reshape(seats), memory)


def _regrouped(state: State, shape: tuple[int, ...]) -> State:
    return [x if x.shape[:2] == shape else x.reshape(shape + x.shape[2:]) for x in state]
