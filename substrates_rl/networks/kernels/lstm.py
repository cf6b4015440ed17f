"""An LSTM over whole sequences in one call, with its state reset where episodes start.

One agent is finished before the next begins, so that its gates stay in the cache.
"""

from typing import Any

import numpy as np
import torch
from numba import njit

from encoders.kernels.affine import affine_reference, array
from encoders.kernels.matmul import multiply, multiply_panels, panels_of
from encoders.kernels.simd import aligned_empty, kernel, load, sigmoid, store, tanh

LANES = 16  # The state's width is a multiple of this.
_Tensor = torch.Tensor


def lstm_sequence_reference(
    x: _Tensor,
    weight: _Tensor,
    bias: _Tensor,
    recurrent: _Tensor,
    first: _Tensor,
    hidden: _Tensor,
    cell: _Tensor,
) -> tuple[_Tensor, _Tensor]:
    """Runs the LSTM. The gates are in torch's order (i, f, g, o).

    Args:
        x: [agent, time, batch, input].
        weight: [agent, input, 4 × size].
        bias: [agent, 4 × size].
        recurrent: [agent, size, 4 × size].
        first: [agent, time, batch]. The state is zeroed before these steps.
        hidden: [agent, batch, size].
        cell: [agent, batch, size].

    Returns:
        The outputs [agent, time, batch, size], and the last cell state.
    """
    gates, outputs = affine_reference(x.flatten(1, 2), weight, bias).view(*first.shape, -1), []
    for step_gates, is_first in zip(gates.unbind(1), first[..., None].unbind(1), strict=True):
        hidden, cell = hidden.masked_fill(is_first, 0), cell.masked_fill(is_first, 0)
        i, f, g, o = torch.baddbmm(step_gates, hidden, recurrent).chunk(4, -1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return torch.stack(outputs, 1), cell


def lstm_sequence(*inputs: _Tensor) -> tuple[_Tensor, _Tensor]:
    """As the reference, but no gradient reaches the first state or leaves the last cell state."""
    return _Sequence.apply(*inputs)


class _Sequence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: _Tensor) -> Any:
        x, weight, bias, recurrent, first, hidden, cell = inputs
        x, first, hidden, cell = (tensor.contiguous() for tensor in (x, first, hidden, cell))
        # torch's memory starts on a cache line, and numpy's need not.
        gates = torch.empty(*first.shape, weight.shape[2])
        outputs, cells = (torch.empty(*first.shape, hidden.shape[2]) for _ in range(2))
        arrays = x, weight, bias, recurrent, first, hidden, cell, gates, outputs, cells
        for of_agent in zip(*map(array, arrays), strict=True):
            _forward(*of_agent)
        ctx.save_for_backward(*arrays)
        last = cells[:, -1].clone()
        ctx.mark_non_differentiable(last)
        return outputs, last

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        saved = ctx.saved_tensors
        results = [torch.empty(tensor.shape) for tensor in saved[:4]]
        for of_agent in zip(
            *map(array, (*saved, gradients[0].contiguous(), *results)), strict=True
        ):
            _backward(*of_agent)
        return *results, None, None, None


@njit(inline="always")
def reset_rows(state: np.ndarray, first: np.ndarray, out: np.ndarray) -> None:
    """Copies `state` [batch, size] to `out`, with zeros in the rows where `first` is set."""
    batch, size = state.shape
    for b in range(batch):
        keep = 0.0 if first[b] else 1.0
        for j in range(b * size, (b + 1) * size, LANES):
            store(out, j, load(state, j, LANES) * keep)


@kernel("void(f4[:, ::1], f4[:, ::1], b1[:], f4[:, ::1], f4[:, ::1])")
def lstm_cell(
    z: np.ndarray, cell: np.ndarray, first: np.ndarray, new_hidden: np.ndarray, new_cell: np.ndarray
) -> None:
    """Applies the gates' activations to `z` [batch, 4 × size] in place, and fills the new state."""
    batch, size = cell.shape
    for b in range(batch):
        keep = 0.0 if first[b] else 1.0
        for j in range(b * size, (b + 1) * size, LANES):
            k = j + 3 * b * size
            i, f = sigmoid(load(z, k, LANES)), sigmoid(load(z, k + size, LANES))
            g, o = tanh(load(z, k + 2 * size, LANES)), sigmoid(load(z, k + 3 * size, LANES))
            store(z, k, i)
            store(z, k + size, f)
            store(z, k + 2 * size, g)
            store(z, k + 3 * size, o)
            memory = f * (load(cell, j, LANES) * keep) + i * g
            store(new_cell, j, memory)
            store(new_hidden, j, o * tanh(memory))


_STEPS, _MATRIX = "f4[:, :, ::1]", "f4[:, ::1]"
_SAVED = (
    f"{_STEPS}, f4[:, :], f4[::1], f4[:, :], b1[:, ::1], {_MATRIX}, {_MATRIX}, "
    f"{_STEPS}, {_STEPS}, {_STEPS}"
)


@kernel(f"void({_SAVED})")
def _forward(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    recurrent: np.ndarray,
    first: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
    gates: np.ndarray,
    outputs: np.ndarray,
    cells: np.ndarray,
) -> None:
    steps, batch, size = outputs.shape
    input_panels, panels = panels_of(weight), panels_of(recurrent)
    h, start = aligned_empty(1, batch, size)[0], bias.reshape(1, -1)
    for t in range(steps):
        reset_rows(outputs[t - 1] if t else hidden, first[t], h)
        multiply_panels(x[t], input_panels, start, gates[t])
        multiply_panels(h, panels, gates[t], gates[t])
        lstm_cell(gates[t], cells[t - 1] if t else cell, first[t], outputs[t], cells[t])


@kernel(f"void({_SAVED}, {_STEPS}, {_STEPS}, {_MATRIX}, f4[::1], {_MATRIX})")
def _backward(
    x: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    recurrent: np.ndarray,
    first: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
    gates: np.ndarray,
    outputs: np.ndarray,
    cells: np.ndarray,
    incoming: np.ndarray,
    for_x: np.ndarray,
    for_weight: np.ndarray,
    for_bias: np.ndarray,
    for_recurrent: np.ndarray,
) -> None:
    steps, batch, size = cells.shape
    zeros, panels = np.zeros((1, 4 * size + x.shape[2]), np.float32), panels_of(recurrent.T)
    for_gates, hidden_in = aligned_empty(steps, batch, 4 * size), aligned_empty(steps, batch, size)
    for_h, for_c = np.zeros((batch, size), np.float32), np.zeros((batch, size), np.float32)
    for_bias.fill(0)
    for t in range(steps - 1, -1, -1):
        z, out, direct = gates[t], for_gates[t], incoming[t]
        old_c, new_c = cells[t - 1] if t else cell, cells[t]
        reset_rows(outputs[t - 1] if t else hidden, first[t], hidden_in[t])
        for b in range(batch):
            kept = 0.0 if first[t, b] else 1.0
            keep = 0.0 if t + 1 < steps and first[t + 1, b] else 1.0
            for j in range(b * size, (b + 1) * size, LANES):
                k = j + 3 * b * size
                i, f = load(z, k, LANES), load(z, k + size, LANES)
                g, o = load(z, k + 2 * size, LANES), load(z, k + 3 * size, LANES)
                squashed = tanh(load(new_c, j, LANES))
                dh = load(direct, j, LANES) + load(for_h, j, LANES) * keep
                dc = dh * o * (1.0 - squashed * squashed) + load(for_c, j, LANES) * keep
                store(out, k, dc * g * i * (1.0 - i))
                store(out, k + size, dc * (load(old_c, j, LANES) * kept) * f * (1.0 - f))
                store(out, k + 2 * size, dc * i * (1.0 - g * g))
                store(out, k + 3 * size, dh * squashed * o * (1.0 - o))
                store(for_c, j, dc * f)
            for j in range(0, 4 * size, LANES):
                store(for_bias, j, load(for_bias, j, LANES) + load(out, 4 * b * size + j, LANES))
        if t:
            multiply_panels(out, panels, zeros, for_h)
    rows = for_gates.reshape(steps * batch, -1)
    multiply(hidden_in.reshape(steps * batch, -1).T, rows, zeros, for_recurrent)
    multiply(x.reshape(steps * batch, -1).T, rows, zeros, for_weight)
    # Whole vectors are much faster than the few columns past them.
    padded = aligned_empty(steps, batch, -(-x.shape[2] // LANES) * LANES)
    multiply_panels(rows, panels_of(weight.T), zeros, padded.reshape(steps * batch, -1))
    for t, b in np.ndindex(steps, batch):
        for i in range(x.shape[2]):
            for_x[t, b, i] = padded[t, b, i]
