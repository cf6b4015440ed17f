"""One step of acting after the encoder, as one kernel to avoid the overhead of many calls.

The plain versions are `Network.bind` and `sample_reference`; `step` gives the same bits.
"""

from typing import Any

import numpy as np
from numba import njit

from encoders.kernels.caching import cached_njit
from encoders.kernels.matmul import multiply
from encoders.kernels.simd import aligned_empty, kernel
from substrates_rl.networks.kernels.lstm import run_lstm

Layer = tuple[np.ndarray, np.ndarray]  # Weight [agent, input, output] and bias [agent, output].


@njit
def _dense(x: np.ndarray, weight: np.ndarray, bias: np.ndarray, agent: int) -> np.ndarray:
    out = aligned_empty(1, len(x), weight.shape[2])
    multiply(x, weight[agent], bias[agent : agent + 1], out[0])
    return out[0]


@njit
def _with_axis(x: np.ndarray) -> np.ndarray:
    """`x[None]` for a contiguous array. numba before 0.68 would type that as not contiguous."""
    return x.reshape((1, *x.shape))


@cached_njit(nogil=True, error_model="numpy")
def step(
    features: np.ndarray,
    vector: np.ndarray,
    previous_action: np.ndarray,
    first: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
    mlp: Any,
    core: Layer,
    recurrent: np.ndarray,
    heads: Layer,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Arrays are [agent, batch, ...]; `mlp` is a tuple of layers. Returns heads, hidden, cell."""
    agents, batch, size = hidden.shape
    results = np.empty((agents, batch, heads[0].shape[2]), np.float32)
    new_hidden, new_cell = aligned_empty(agents, batch, size), aligned_empty(agents, batch, size)
    active = _with_axis(aligned_empty(1, batch, 4 * size))
    hidden_in = _with_axis(aligned_empty(1, batch, size))
    cell_in = _with_axis(aligned_empty(1, batch, size))
    for a in range(agents):
        x, own = features[a], slice(a, a + 1)
        for weight, bias in mlp:
            x = _dense(x, weight, bias, a)
            np.maximum(x, np.float32(0), x)
        joined = np.zeros((batch, core[0].shape[1]), np.float32)
        actions_start = x.shape[1] + vector.shape[2]
        for b in range(batch):
            for i in range(actions_start):
                joined[b, i] = x[b, i] if i < x.shape[1] else vector[a, b, i - x.shape[1]]
            joined[b, actions_start + previous_action[a, b]] = not first[a, b]
        gates = _with_axis(_with_axis(_dense(joined, core[0], core[1], a)))
        old = np.expand_dims(first[own], 0), hidden[own], cell[own]
        new = _with_axis(new_hidden[own]), _with_axis(new_cell[own])
        run_lstm(gates, recurrent[own], *old, active, hidden_in, cell_in, *new)
        multiply(new_hidden[a], heads[0][a], heads[1][own], results[a])
    return results, new_hidden, new_cell


def sample_reference(log_probs: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Actions and their log-probabilities, from log_probs [seat, action] and draws [seat]."""
    bounds = np.exp(log_probs, dtype=np.float64).cumsum(-1)
    actions = (bounds[:, :-1] <= draws[:, None] * bounds[:, -1:]).sum(-1)
    return actions, log_probs[np.arange(len(actions)), actions]


@kernel("Tuple((i8[::1], f4[::1]))(f4[:, ::1], f8[:])")
def sample(log_probs: np.ndarray, draws: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    actions, chosen = np.zeros(len(draws), np.int64), np.empty(len(draws), np.float32)
    bounds = np.empty(log_probs.shape[1])
    for seat in range(len(draws)):
        total = 0.0
        for action in range(len(bounds)):
            total += np.exp(np.float64(log_probs[seat, action]))
            bounds[action] = total
        for action in range(len(bounds) - 1):
            actions[seat] += bounds[action] <= draws[seat] * total
        chosen[seat] = log_probs[seat, actions[seat]]
    return actions, chosen
