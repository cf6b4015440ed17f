"""An LSTM over whole sequences in one call, with its state reset where episodes start."""

from typing import Any

import numpy as np
import torch

from encoders.kernels.affine import array, product
from encoders.kernels.matmul import multiply
from encoders.kernels.simd import kernel, load, sigmoid, store, tanh

_LANES = 16  # The state's width is a multiple of this.
_Tensor = torch.Tensor


def lstm_sequence_reference(
    gates: _Tensor, weight: _Tensor, first: _Tensor, hidden: _Tensor, cell: _Tensor
) -> tuple[_Tensor, _Tensor]:
    """Returns the outputs [agent, time, batch, size] and the last cell state.

    gates: the inputs' share, [agent, time, batch, 4 × size], in torch's order (i, f, g, o).
    weight: [agent, size, 4 × size]. first: [agent, time, batch].
    hidden, cell: [agent, batch, size].
    """
    outputs = []
    for step_gates, is_first in zip(gates.unbind(1), first[..., None].unbind(1), strict=True):
        hidden, cell = hidden.masked_fill(is_first, 0), cell.masked_fill(is_first, 0)
        i, f, g, o = torch.baddbmm(step_gates, hidden, weight).chunk(4, -1)
        cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
        hidden = o.sigmoid() * cell.tanh()
        outputs.append(hidden)
    return torch.stack(outputs, 1), cell


def lstm_sequence(
    gates: _Tensor, weight: _Tensor, first: _Tensor, hidden: _Tensor, cell: _Tensor
) -> tuple[_Tensor, _Tensor]:
    """As the reference, but no gradient reaches the first state or leaves the last cell state."""
    if torch.is_grad_enabled():
        return _Sequence.apply(gates, weight, first, hidden, cell)
    _, _, _, outputs, cells = _run(gates, weight, first, hidden, cell)
    return torch.from_numpy(outputs), torch.from_numpy(cells[:, -1])


def _run(gates: _Tensor, weight: _Tensor, first: _Tensor, *state: _Tensor) -> list[np.ndarray]:
    # torch's memory starts on a cache line, and numpy's need not.
    arrays = [
        torch.empty(gates.shape).numpy(),
        *torch.empty(4, *first.shape, weight.shape[1]).numpy(),
    ]
    run_lstm(array(gates.contiguous()), array(weight), first.numpy(), *map(array, state), *arrays)
    return arrays


class _Sequence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: _Tensor, weight: _Tensor, first: _Tensor, *state: _Tensor) -> Any:
        ctx.arrays = _run(gates, weight, first, *state)
        ctx.save_for_backward(weight, first)
        outputs, cell = torch.from_numpy(ctx.arrays[3]), torch.from_numpy(ctx.arrays[4][:, -1])
        ctx.mark_non_differentiable(cell)
        return outputs, cell

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        weight, first = ctx.saved_tensors
        active, hidden_in, cell_in, _, cells = ctx.arrays
        for_gates = torch.empty(active.shape)
        incoming, transposed = gradients[0].contiguous().numpy(), array(weight.mT.contiguous())
        _backward(incoming, transposed, first.numpy(), active, cell_in, cells, for_gates.numpy())
        for_weight = product(torch.from_numpy(hidden_in).flatten(1, 2).mT, for_gates.flatten(1, 2))
        return for_gates, for_weight, None, None, None


_STEPS = "f4[:, :, :, ::1]"


@kernel(
    f"void({_STEPS}, f4[:, :, :], b1[:, :, :], f4[:, :, :], f4[:, :, :], {', '.join([_STEPS] * 5)})"
)
def run_lstm(
    gates: np.ndarray,
    weight: np.ndarray,
    first: np.ndarray,
    hidden: np.ndarray,
    cell: np.ndarray,
    active: np.ndarray,
    hidden_in: np.ndarray,
    cell_in: np.ndarray,
    outputs: np.ndarray,
    cells: np.ndarray,
) -> None:
    agents, steps, batch, size = outputs.shape
    for a in range(agents):
        start = np.ascontiguousarray(hidden[a]), np.ascontiguousarray(cell[a])
        for t in range(steps):
            old_h, old_c = start if t == 0 else (outputs[a, t - 1], cells[a, t - 1])
            h, c, z, given = hidden_in[a, t], cell_in[a, t], active[a, t], gates[a, t]
            for b in range(batch):
                keep = 0.0 if first[a, t, b] else 1.0
                for j in range(b * size, (b + 1) * size, _LANES):
                    store(h, j, load(old_h, j, _LANES) * keep)
                    store(c, j, load(old_c, j, _LANES) * keep)
            multiply(h, weight[a], given, z)
            new_h, new_c = outputs[a, t], cells[a, t]
            for b in range(batch):
                for j in range(b * size, (b + 1) * size, _LANES):
                    k = j + 3 * b * size
                    i, f = sigmoid(load(z, k, _LANES)), sigmoid(load(z, k + size, _LANES))
                    g = tanh(load(z, k + 2 * size, _LANES))
                    o = sigmoid(load(z, k + 3 * size, _LANES))
                    store(z, k, i)
                    store(z, k + size, f)
                    store(z, k + 2 * size, g)
                    store(z, k + 3 * size, o)
                    memory = f * load(c, j, _LANES) + i * g
                    store(new_c, j, memory)
                    store(new_h, j, o * tanh(memory))


@kernel(f"void({_STEPS}, f4[:, :, ::1], b1[:, :, :], {', '.join([_STEPS] * 4)})")
def _backward(
    incoming: np.ndarray,
    transposed: np.ndarray,
    first: np.ndarray,
    active: np.ndarray,
    cell_in: np.ndarray,
    cells: np.ndarray,
    for_gates: np.ndarray,
) -> None:
    agents, steps, batch, size = cells.shape
    zeros = np.zeros((1, size), np.float32)
    for a in range(agents):
        for_h, for_c = np.zeros((batch, size), np.float32), np.zeros((batch, size), np.float32)
        for t in range(steps - 1, -1, -1):
            z, out, direct = active[a, t], for_gates[a, t], incoming[a, t]
            old_c, new_c = cell_in[a, t], cells[a, t]
            for b in range(batch):
                keep = 0.0 if t + 1 < steps and first[a, t + 1, b] else 1.0
                for j in range(b * size, (b + 1) * size, _LANES):
                    k = j + 3 * b * size
                    i, f = load(z, k, _LANES), load(z, k + size, _LANES)
                    g, o = load(z, k + 2 * size, _LANES), load(z, k + 3 * size, _LANES)
                    squashed = tanh(load(new_c, j, _LANES))
                    dh = load(direct, j, _LANES) + load(for_h, j, _LANES) * keep
                    dc = dh * o * (1.0 - squashed * squashed) + load(for_c, j, _LANES) * keep
                    store(out, k, dc * g * i * (1.0 - i))
                    store(out, k + size, dc * load(old_c, j, _LANES) * f * (1.0 - f))
                    store(out, k + 2 * size, dc * i * (1.0 - g * g))
                    store(out, k + 3 * size, dh * squashed * o * (1.0 - o))
                    store(for_c, j, dc * f)
            if t:
                multiply(out, transposed[a], zeros, for_h)
