"""One step of acting as one kernel, since many small calls would cost more than the arithmetic.

The plain versions are `Network.bind` and `sample_reference`.
"""

import numpy as np
from numba import njit

from encoders.kernels.matmul import multiply
from encoders.kernels.simd import aligned_empty, kernel
from substrates_rl.networks.functional import NORM_EPSILON
from substrates_rl.networks.kernels.lstm import lstm_cell, reset_rows
from substrates_rl.networks.kernels.mingru import mingru_cell


@njit
def _matrix(row: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return row[layer[0] : layer[0] + layer[2] * layer[3]].reshape(layer[2], layer[3])


@njit
def _dense(x: np.ndarray, row: np.ndarray, layer: np.ndarray) -> np.ndarray:
    out = aligned_empty(1, len(x), layer[3])[0]
    multiply(x, _matrix(row, layer), row[layer[1] : layer[1] + layer[3]].reshape(1, -1), out)
    return out


@njit
def _layer_norm(x: np.ndarray) -> None:
    for row in x:
        mean, variance = row.sum() / np.float32(len(row)), np.float32(0)
        for value in row:
            variance += (value - mean) * (value - mean)
        scale = np.float32(1 / np.sqrt(variance / len(row) + NORM_EPSILON))
        for i in range(len(row)):
            row[i] = (row[i] - mean) * scale


_SEATS = "f4[:, ::1]"


@kernel(
    f"Tuple(({_SEATS}, f4[::1], {_SEATS}, {_SEATS}))"
    f"({_SEATS}, {_SEATS}, {_SEATS}, i8[:], b1[:], {_SEATS}, {_SEATS}, i8[:, ::1], "
    "f4[::1], i8, i8[:, ::1], b1)"
)
def step(
    features: np.ndarray,
    vector: np.ndarray,
    conditioning: np.ndarray,
    previous_action: np.ndarray,
    first: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
    groups: np.ndarray,
    weights: np.ndarray,
    stride: int,
    layers: np.ndarray,
    has_norm: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Returns the logits, the values, and the new hidden and cell states.

    Arrays are [seat, ...]. Each of `groups` is (row, first seat, end): those seats use the weights
    that start at `row * stride`. Each of `layers` is (weight's offset, bias's offset, inputs,
    outputs): the MLP's, and then the conditioning's (with no outputs if there is none), the core's
    input, the LSTM's recurrent matrix (with no outputs for a MinGRU), the policy and the value.
    """
    seats, size = hidden.shape
    shift, core, recurrent, policy, value = (
        layers[-5],
        layers[-4],
        layers[-3],
        layers[-2],
        layers[-1],
    )
    logits, values = np.empty((seats, policy[3]), np.float32), np.empty(seats, np.float32)
    new_hidden, new_cell = aligned_empty(1, seats, size)[0], aligned_empty(1, seats, size)[0]
    olds, inputs = aligned_empty(1, seats, size)[0], np.zeros((seats, core[2]), np.float32)
    for group in groups:
        start, stop = group[1], group[2]
        x, row, joined = features[start:stop], weights[group[0] * stride :], inputs[start:stop]
        for layer in range(len(layers) - 5):
            x = _dense(x, row, layers[layer])
            if layer == 0 and shift[3]:
                multiply(conditioning[start:stop], _matrix(row, shift), x, x)
            if has_norm:
                _layer_norm(x)
            np.maximum(x, np.float32(0), x)
        width, counts = x.shape[1], vector.shape[1]
        for b in range(stop - start):
            seat = start + b
            for i in range(width):
                joined[b, i] = x[b, i]
            for i in range(counts):
                joined[b, width + i] = np.copysign(np.log1p(abs(vector[seat, i])), vector[seat, i])
            joined[b, width + counts + previous_action[seat]] = not first[seat]
        gates, resets, out = _dense(joined, row, core), first[start:stop], new_hidden[start:stop]
        if recurrent[3]:
            reset_rows(hidden[start:stop], resets, olds[start:stop])
            multiply(olds[start:stop], _matrix(row, recurrent), gates, gates)
            lstm_cell(gates, cell[start:stop], resets, out, new_cell[start:stop])
        else:
            mingru_cell(gates, hidden[start:stop], resets, out)
        group_logits, group_values = _dense(out, row, policy), _dense(out, row, value)
        for b in range(stop - start):
            values[start + b] = group_values[b, 0]
            for action in range(policy[3]):
                logits[start + b, action] = group_logits[b, action]
    return logits, values, new_hidden, new_cell


@kernel("f4[:, ::1](f4[:, :])")
def log_softmax(logits: np.ndarray) -> np.ndarray:
    """Along the last axis of [seat, action]."""
    out = np.empty(logits.shape, np.float32)
    for seat in range(len(logits)):
        largest, total = logits[seat].max(), np.float32(0)
        for logit in logits[seat]:
            total += np.exp(logit - largest)
        for action in range(logits.shape[1]):
            out[seat, action] = logits[seat, action] - largest - np.log(total)
    return out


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
