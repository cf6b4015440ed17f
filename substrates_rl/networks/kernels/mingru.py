"""The scan of a minimal GRU (Feng et al., 2024), whose gates depend on the input alone."""

from typing import Any

import numpy as np
import torch

from encoders.kernels.affine import array
from encoders.kernels.simd import kernel, load, sigmoid, store, tanh
from substrates_rl.networks.kernels.lstm import LANES

_Tensor = torch.Tensor


def mingru_sequence_reference(gates: _Tensor, first: _Tensor, hidden: _Tensor) -> _Tensor:
    """Computes h[t] = (1 - z) h[t-1] + z tanh(c), where z = sigmoid(g).

    Args:
        gates: g and c side by side, [agent, time, batch, 2 × size].
        first: [agent, time, batch]. The state is zeroed before these steps.
        hidden: [agent, batch, size].

    Returns:
        h, [agent, time, batch, size].
    """
    update, candidate = gates.chunk(2, -1)
    update = update.sigmoid()
    added, kept, outputs = update * candidate.tanh(), (1 - update) * ~first[..., None], []
    for step_added, step_kept in zip(added.unbind(1), kept.unbind(1), strict=True):
        hidden = torch.addcmul(step_added, step_kept, hidden)
        outputs.append(hidden)
    return torch.stack(outputs, 1)


def mingru_sequence(gates: _Tensor, first: _Tensor, hidden: _Tensor) -> _Tensor:
    """As the reference, but no gradient reaches the first state."""
    return _Sequence.apply(gates.contiguous(), first.contiguous(), hidden.contiguous())


class _Sequence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: _Tensor, first: _Tensor, hidden: _Tensor) -> _Tensor:
        outputs = torch.empty(*first.shape, hidden.shape[2])
        _forward(*map(array, (gates, first, hidden, outputs)))
        ctx.save_for_backward(gates, first, hidden, outputs)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        saved = ctx.saved_tensors
        for_gates = torch.empty(saved[0].shape)
        _backward(*map(array, (*saved, gradients[0].contiguous(), for_gates)))
        return for_gates, None, None


@kernel("void(f4[:, ::1], f4[:, ::1], b1[:], f4[:, ::1])")
def mingru_cell(gates: np.ndarray, hidden: np.ndarray, first: np.ndarray, out: np.ndarray) -> None:
    """One step, for arrays [batch, ...]."""
    batch, size = hidden.shape
    for b in range(batch):
        keep = 0.0 if first[b] else 1.0
        for j in range(b * size, (b + 1) * size, LANES):
            k, old = j + b * size, load(hidden, j, LANES) * keep
            update, candidate = sigmoid(load(gates, k, LANES)), tanh(load(gates, k + size, LANES))
            store(out, j, old + update * (candidate - old))


_STEPS = "f4[:, :, :, ::1]"
_SAVED = f"{_STEPS}, b1[:, :, ::1], f4[:, :, ::1], {_STEPS}"


@kernel(f"void({_SAVED})")
def _forward(gates: np.ndarray, first: np.ndarray, hidden: np.ndarray, outputs: np.ndarray) -> None:
    for a, t in np.ndindex(first.shape[:2]):
        mingru_cell(gates[a, t], outputs[a, t - 1] if t else hidden[a], first[a, t], outputs[a, t])


@kernel(f"void({_SAVED}, {_STEPS}, {_STEPS})")
def _backward(
    gates: np.ndarray,
    first: np.ndarray,
    hidden: np.ndarray,
    outputs: np.ndarray,
    incoming: np.ndarray,
    for_gates: np.ndarray,
) -> None:
    agents, steps, batch, size = outputs.shape
    for a in range(agents):
        carried = np.zeros((batch, size), np.float32)
        for t in range(steps - 1, -1, -1):
            step_gates, out, direct = gates[a, t], for_gates[a, t], incoming[a, t]
            before = outputs[a, t - 1] if t else hidden[a]
            for b in range(batch):
                keep = 0.0 if first[a, t, b] else 1.0
                for j in range(b * size, (b + 1) * size, LANES):
                    k, old = j + b * size, load(before, j, LANES) * keep
                    update, candidate = (
                        sigmoid(load(step_gates, k, LANES)),
                        tanh(load(step_gates, k + size, LANES)),
                    )
                    dh = load(direct, j, LANES) + load(carried, j, LANES)
                    store(out, k, dh * (candidate - old) * update * (1.0 - update))
                    store(out, k + size, dh * update * (1.0 - candidate * candidate))
                    store(carried, j, dh * (1.0 - update) * keep)
