"""Recurrent cores over whole sequences in few torch operations, as a GPU's time goes on launches.

Arguments and results are those of the references in `networks.kernels`.
"""

from typing import Any

import torch
from torch import Tensor

from encoders.kernels.affine import affine_reference

_CLOSED = -1e30  # A gate's input that makes it 0, with no gradient.


def mingru_scan(gates: Tensor, first: Tensor, hidden: Tensor) -> Tensor:
    """A parallel scan: each round doubles the number of steps that every output has summed."""
    update, candidate = gates.chunk(2, -1)
    update = update.sigmoid()
    added, kept, span = update * candidate.tanh(), (1 - update) * ~first[..., None], 1
    while span < first.shape[1]:
        earlier = (0, 0, 0, 0, span, -span)
        added = torch.addcmul(added, kept, torch.nn.functional.pad(added, earlier))
        kept, span = kept * torch.nn.functional.pad(kept, earlier, value=1), 2 * span
    return torch.addcmul(added, kept, hidden[:, None])


def lstm_scan(
    x: Tensor, weight: Tensor, bias: Tensor, recurrent: Tensor, first: Tensor, *state: Tensor
) -> tuple[Tensor, Tensor]:
    """No gradient reaches the first state or leaves the last cell state."""
    gates = affine_reference(x.flatten(1, 2), _sigmoids_first(weight), _sigmoids_first(bias))
    gates = gates.view(*first.shape, -1).transpose(0, 1)
    outputs, cell = _LSTM.apply(gates, _sigmoids_first(recurrent), first.transpose(0, 1), *state)
    return outputs.transpose(0, 1), cell


def _sigmoids_first(gates: Tensor) -> Tensor:
    """Turns the order (i, f, g, o) into (o, i, f, g)."""
    return gates.roll(gates.shape[-1] // 4, -1)


class _LSTM(torch.autograd.Function):
    """Tensors are [time, agent, batch, ...]. Only what depends on the step before is in a loop."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Any:
        gates, recurrent, first, hidden, cell = inputs
        gates, first = gates.clone(memory_format=torch.contiguous_format), first[..., None]
        o, i, f, g = gates.chunk(4, -1)
        f.masked_fill_(first, _CLOSED)
        keep, sigmoids = (~first).float(), gates[..., : 3 * hidden.shape[-1]]
        hiddens, cells, squashed, outputs = (hidden.new_empty(g.shape) for _ in range(4))
        previous = cell
        for t in range(len(gates)):
            gates[t].baddbmm_(torch.mul(hidden, keep[t], out=hiddens[t]), recurrent)
            sigmoids[t].sigmoid_()
            previous = torch.mul(f[t], previous, out=cells[t]).addcmul_(i[t], g[t].tanh_())
            hidden = torch.mul(o[t], torch.tanh(previous, out=squashed[t]), out=outputs[t])
        before = torch.cat([cell[None], cells[:-1]])
        ctx.save_for_backward(gates, recurrent, keep, hiddens, before, squashed)
        last = previous.clone()
        ctx.mark_non_differentiable(last)
        return outputs, last

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        gates, recurrent, keep, hiddens, before, squashed = ctx.saved_tensors
        o, i, f, g = gates.chunk(4, -1)
        slopes = [squashed * o * (1 - o), g * i * (1 - i), before * f * (1 - f), i * (1 - g * g)]
        for_gates, to_cell = torch.stack(slopes, -2), o * (1 - squashed * squashed)
        flat, for_cell = for_gates.flatten(-2), torch.zeros_like(before[0])
        for t in reversed(range(len(gates))):
            for_hidden = gradients[0][t]
            if t + 1 < len(gates):
                for_hidden = for_hidden.addcmul(flat[t + 1].bmm(recurrent.mT), keep[t + 1])
                for_cell.mul_(f[t + 1])
            for_cell.addcmul_(for_hidden, to_cell[t])
            for_gates[t, ..., 0, :].mul_(for_hidden)
            for_gates[t, ..., 1:, :].mul_(for_cell[..., None, :])
        return flat, torch.einsum("tabh,tabg->ahg", hiddens, flat), None, None, None
