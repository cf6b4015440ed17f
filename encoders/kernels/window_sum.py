"""The second convolution and its ReLU, as sums of table rows. See `encoders.lookup`."""

import functools
from typing import Any

import numpy as np
import torch
from numba import njit

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from encoders.kernels.affine import affine_reference, array
from encoders.kernels.matmul import multiply
from encoders.kernels.simd import aligned_empty, item, kernel, load, store, where_less

ROW = WINDOW * WINDOW * OUTPUT_CHANNELS
_Tensor = torch.Tensor


def convolve_patterns_reference(
    cells: _Tensor, matrix: _Tensor, bias: _Tensor, ids: _Tensor
) -> _Tensor:
    """Features [agent, batch, window × channel].

    cells: each pattern's features, [agent, pattern, 16]. ids: [agent, batch, rows, columns].
    matrix: [agent, 16, offset × channel]. bias: [agent, channel].
    """
    table = affine_reference(cells, matrix, row_bias(bias)).unflatten(2, (-1, OUTPUT_CHANNELS))
    windows = ids.long().unfold(2, WINDOW, 1).unfold(3, WINDOW, 1).flatten(4)
    agents = torch.arange(len(ids)).view(-1, 1, 1, 1, 1)
    return table[agents, windows, torch.arange(WINDOW**2)].sum(4).relu().flatten(2)


def convolve_patterns(cells: _Tensor, matrix: _Tensor, bias: _Tensor, ids: _Tensor) -> _Tensor:
    """As the reference. One agent's table exists at a time, and so stays in the cache."""
    if torch.is_grad_enabled():
        return _Convolution.apply(cells, matrix, bias, ids)
    agents, batch, rows, columns = ids.shape
    out = torch.empty(agents, batch, (rows - WINDOW + 1) * (columns - WINDOW + 1) * OUTPUT_CHANNELS)
    _forward(array(cells), array(matrix), array(bias), ids.numpy(), out.numpy())
    return out


def row_bias(bias: _Tensor) -> _Tensor:
    """Each output takes one row at offset 0, so the bias is added to that row."""
    return torch.nn.functional.pad(bias, (0, ROW - OUTPUT_CHANNELS))


@functools.lru_cache(maxsize=64)
def equal_groups(agents: int, batch: int) -> np.ndarray:
    """Returns the `groups` of `window_sum` in which each agent has `batch` seats."""
    return np.array([(agent, agent * batch, (agent + 1) * batch) for agent in range(agents)])


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, cells: _Tensor, matrix: _Tensor, bias: _Tensor, ids: _Tensor) -> _Tensor:
        out = convolve_patterns(cells, matrix, bias, ids)
        ctx.save_for_backward(cells, matrix, ids, out)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        cells, matrix, *_ = saved = ctx.saved_tensors
        for_bias = torch.empty(len(cells), OUTPUT_CHANNELS)
        results = torch.zeros(cells.shape), torch.empty(matrix.shape), for_bias
        _backward(*map(array, (gradients[0].contiguous(), *saved, *results)))
        return *results, None


_DENSE, _IDS = "f4[:, :, ::1]", "i4[:, :, :, ::1]"


@njit(inline="always")
def _window(table: np.ndarray, base: int, ids: np.ndarray, corner: int, columns: int) -> Any:
    """Returns one window's features. `base` and `corner` are flat offsets in `table` and `ids`."""
    total = load(table, base + item(ids, corner) * ROW, OUTPUT_CHANNELS)
    for offset in range(1, WINDOW * WINDOW):
        pattern = item(ids, corner + offset // WINDOW * columns + offset % WINDOW)
        row = base + pattern * ROW + offset * OUTPUT_CHANNELS
        total = total + load(table, row, OUTPUT_CHANNELS)
    return where_less(total, 0.0, 0.0, total)


@kernel(f"f4[:, ::1]({_DENSE}, u2[:, :, ::1], i8[:, ::1], i8[:, ::1])")
def window_sum(
    table: np.ndarray, ids: np.ndarray, corners: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Features [seat, window × channel] from a finished table [agent, tile, ROW].

    `ids` is [seat, rows, columns], and `corners` [window, 2] has each window's top left cell.
    Each of `groups` is (agent, first seat, end): those seats read that agent's table.
    """
    seats, rows, columns = ids.shape
    out = aligned_empty(1, seats, len(corners) * OUTPUT_CHANNELS)[0]
    for group in groups:
        base = group[0] * table.shape[1] * ROW
        for seat in range(group[1], group[2]):
            for window in range(len(corners)):
                corner = (seat * rows + corners[window, 0]) * columns + corners[window, 1]
                at = (seat * len(corners) + window) * OUTPUT_CHANNELS
                store(out, at, _window(table, base, ids, corner, columns))
    return out


@kernel("void(f4[:, ::1], i4[:, :, ::1], f4[:, ::1])")
def _gather(table: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    batch, rows, columns = ids.shape
    position = 0
    for frame in range(batch):
        for y in range(rows - WINDOW + 1):
            for x in range(columns - WINDOW + 1):
                corner = (frame * rows + y) * columns + x
                store(out, position, _window(table, 0, ids, corner, columns))
                position += OUTPUT_CHANNELS


@kernel("void(f4[:, ::1], f4[:, ::1], i4[:, :, ::1], f4[:, ::1])")
def _scatter(gradient: np.ndarray, out: np.ndarray, ids: np.ndarray, table: np.ndarray) -> None:
    batch, rows, columns = ids.shape
    position = 0
    for frame in range(batch):
        for y in range(rows - WINDOW + 1):
            for x in range(columns - WINDOW + 1):
                corner = (frame * rows + y) * columns + x
                incoming = load(gradient, position, OUTPUT_CHANNELS)
                passed = where_less(0.0, load(out, position, OUTPUT_CHANNELS), incoming, 0.0)
                for offset in range(WINDOW * WINDOW):
                    pattern = item(ids, corner + offset // WINDOW * columns + offset % WINDOW)
                    row = pattern * ROW + offset * OUTPUT_CHANNELS
                    store(table, row, load(table, row, OUTPUT_CHANNELS) + passed)
                position += OUTPUT_CHANNELS


@kernel(f"void({_DENSE}, {_DENSE}, f4[:, :], {_IDS}, {_DENSE})")
def _forward(
    cells: np.ndarray, matrix: np.ndarray, bias: np.ndarray, ids: np.ndarray, out: np.ndarray
) -> None:
    table, start = aligned_empty(1, cells.shape[1], ROW), np.zeros((1, ROW), np.float32)
    for agent in range(len(ids)):
        used = ids[agent].max() + 1
        start[0, :OUTPUT_CHANNELS] = bias[agent]
        multiply(cells[agent, :used], matrix[agent], start, table[0, :used])
        _gather(table[0], ids[agent], out[agent])


@kernel(f"void({_DENSE}, {_DENSE}, {_DENSE}, {_IDS}, {_DENSE}, {_DENSE}, {_DENSE}, f4[:, ::1])")
def _backward(
    gradient: np.ndarray,
    cells: np.ndarray,
    matrix: np.ndarray,
    ids: np.ndarray,
    out: np.ndarray,
    for_cells: np.ndarray,
    for_matrix: np.ndarray,
    for_bias: np.ndarray,
) -> None:
    memory, zeros = aligned_empty(1, cells.shape[1], ROW), np.zeros((1, ROW), np.float32)
    ones = np.ones((1, cells.shape[1]), np.float32)
    for agent in range(len(ids)):
        used = ids[agent].max() + 1
        table = memory[0, :used]
        table[:] = 0
        _scatter(gradient[agent], out[agent], ids[agent], table)
        multiply(table, matrix[agent].T, zeros, for_cells[agent, :used])
        multiply(cells[agent, :used].T, table, zeros, for_matrix[agent])
        multiply(ones[:, :used], table[:, :OUTPUT_CHANNELS], zeros, for_bias[agent : agent + 1])
