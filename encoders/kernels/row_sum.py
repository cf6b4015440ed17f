"""Any convolution over cells, as sums of table rows. `window_sum` is the built-in encoders' one."""

from typing import Any

import numpy as np
import torch
from numba import njit

from encoders.kernels.affine import array
from encoders.kernels.simd import item, kernel, load, store

LANES = 16  # The number of channels is a multiple of this.
OUTSIDE = -1
_Tensor = torch.Tensor


def row_sum_reference(table: _Tensor, bias: _Tensor, ids: _Tensor, cells: np.ndarray) -> _Tensor:
    """Sums `table[pattern of the cell, offset]` over each position's offsets.

    Args:
        table: [agent, pattern, offset, channel].
        bias: [agent, channel].
        ids: Each cell's pattern, int32 [agent, batch, cell].
        cells: The cell that each position reads at each offset, or OUTSIDE: [position, offset].

    Returns:
        [agent, batch, position, channel].
    """
    index, agents = torch.from_numpy(cells), torch.arange(len(ids)).view(-1, 1, 1, 1)
    rows = table[agents, ids[:, :, index].long(), torch.arange(cells.shape[1])]
    return (rows * (index != OUTSIDE)[..., None]).sum(3) + bias[:, None, None]


def row_sum(table: _Tensor, bias: _Tensor, ids: _Tensor, cells: np.ndarray) -> _Tensor:
    return _Function.apply(table, bias, ids, cells)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: _Tensor, bias: _Tensor, ids: _Tensor, cells: np.ndarray) -> Any:
        ctx.shape, ctx.indices = table.shape, (ids.numpy(), cells)
        out = torch.empty(*ids.shape[:2], len(cells), table.shape[3])
        _gather(array(table), array(bias.contiguous()), *ctx.indices, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        gradient, for_table = gradients[0].contiguous(), torch.zeros(ctx.shape)
        for_bias = torch.zeros(ctx.shape[0], ctx.shape[3])
        _scatter(for_table.numpy(), for_bias.numpy(), *ctx.indices, gradient.numpy())
        return for_table, for_bias, None, None


@njit(inline="always")
def _find_rows(
    table: np.ndarray,
    ids: np.ndarray,
    cells: np.ndarray,
    agent: int,
    frame: int,
    position: int,
    rows: np.ndarray,
) -> int:
    """Fills `rows` with the starts of one position's rows of the table, and returns how many."""
    _, patterns, offsets, width = table.shape
    first, count = (agent * ids.shape[1] + frame) * ids.shape[2], 0
    for offset in range(offsets):
        cell = item(cells, position * offsets + offset)
        if cell != OUTSIDE:
            pattern = agent * patterns + item(ids, first + cell)
            rows[np.uintp(count)] = (pattern * offsets + offset) * width
            count += 1
    return count


_SIGNATURE = "void(f4[:, :, :, ::1], f4[:, ::1], i4[:, :, ::1], i8[:, ::1], f4[:, :, :, ::1])"


@kernel(_SIGNATURE)
def _gather(
    table: np.ndarray, bias: np.ndarray, ids: np.ndarray, cells: np.ndarray, out: np.ndarray
) -> None:
    width, rows = table.shape[3], np.empty(cells.shape[1], np.intp)
    for agent, frame, position in np.ndindex(out.shape[:3]):
        count = _find_rows(table, ids, cells, agent, frame, position, rows)
        at = ((agent * out.shape[1] + frame) * len(cells) + position) * width
        for lane in range(0, width, LANES):
            total = load(bias, agent * width + lane, LANES)
            for row in range(count):
                total = total + load(table, item(rows, row) + lane, LANES)
            store(out, at + lane, total)


@kernel(_SIGNATURE)
def _scatter(
    table: np.ndarray, bias: np.ndarray, ids: np.ndarray, cells: np.ndarray, gradient: np.ndarray
) -> None:
    width, rows = table.shape[3], np.empty(cells.shape[1], np.intp)
    for agent, frame, position in np.ndindex(gradient.shape[:3]):
        count = _find_rows(table, ids, cells, agent, frame, position, rows)
        at = ((agent * gradient.shape[1] + frame) * len(cells) + position) * width
        for lane in range(0, width, LANES):
            incoming, channel = load(gradient, at + lane, LANES), agent * width + lane
            store(bias, channel, load(bias, channel, LANES) + incoming)
            for row in range(count):
                entry = item(rows, row) + lane
                store(table, entry, load(table, entry, LANES) + incoming)
