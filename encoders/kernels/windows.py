"""The second convolution and the dense layer after it, computed once for each distinct window.

A window is the 4×4 tiles that one output position reads. In a batch of frames, most windows have
been seen before: the convolution runs once for each distinct window, and the dense layer once for
each distinct pair of a window and a position. Windows are numbered by first appearance, so no sum
depends on how a dictionary numbered its tiles.
"""

from typing import Any

import numpy as np
import torch
from numba import njit

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from encoders.kernels.affine import affine_reference, array
from encoders.kernels.matmul import multiply, multiply_unpacked
from encoders.kernels.simd import (
    BLOCK,
    aligned_empty,
    item,
    kernel,
    load,
    store,
    transpose_block,
    where_less,
)
from encoders.kernels.window_sum import ROW, convolve_patterns_reference

LANES = 16  # The dense layer's width is a multiple of this.
_Tensor = torch.Tensor


def convolve_and_project_reference(
    cells: _Tensor,
    matrix: _Tensor,
    bias: _Tensor,
    ids: _Tensor,
    weight: _Tensor,
    offset: _Tensor,
    corners: np.ndarray,
) -> _Tensor:
    """Returns `convolve_patterns(cells, matrix, bias, ids) @ weight + offset`.

    Only the windows whose top left cells are `corners` [position, 2] are used. The result is
    [agent, batch, output]. `ids` are below 65,536.
    """
    maps = convolve_patterns_reference(cells, matrix, bias, ids)
    maps = maps.unflatten(2, (-1, ids.shape[3] - WINDOW + 1, OUTPUT_CHANNELS))
    return affine_reference(maps[:, :, corners[:, 0], corners[:, 1]].flatten(2), weight, offset)


def convolve_and_project(
    cells: _Tensor,
    matrix: _Tensor,
    bias: _Tensor,
    ids: _Tensor,
    weight: _Tensor,
    offset: _Tensor,
    corners: np.ndarray,
) -> _Tensor:
    """As the reference. The convolution's features are never stored for a whole batch."""
    return _Function.apply(cells, matrix, bias, ids, weight, offset, corners)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> _Tensor:
        cells, matrix, bias, ids, weight, offset, corners = inputs
        agents, batch = ids.shape[:2]
        ctx.windows = np.empty((agents, len(corners), batch), np.int32)
        ctx.keys = [
            _number_windows(*arrays, corners)
            for arrays in zip(ids.numpy(), ctx.windows, strict=True)
        ]
        ctx.save_for_backward(cells, matrix, bias, weight)
        out = offset[:, None].repeat(1, batch, 1)
        stacks = map(array, (cells, matrix, bias, weight))
        for arrays in zip(*stacks, ctx.keys, ctx.windows, out.numpy(), strict=True):
            _forward(*arrays)
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        *_, weight = saved = ctx.saved_tensors
        results = [torch.empty(tensor.shape) for tensor in saved]
        for_offset = torch.empty(len(weight), weight.shape[2])
        outputs = map(array, (gradients[0].contiguous(), *results, for_offset))
        for arrays in zip(*map(array, saved), ctx.keys, ctx.windows, *outputs, strict=True):
            _backward(*arrays)
        return *results[:3], None, results[3], for_offset, None


@kernel("i8[:, ::1](i4[:, :, ::1], i4[:, ::1], i8[:, ::1])")
def _number_windows(ids: np.ndarray, windows: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Fills `windows` [position, frame]. Returns each one's rows, of four 16-bit ids each."""
    batch, rows, columns = ids.shape
    across = columns - WINDOW + 1
    mask = 2 ** int(np.log2(windows.size) + 1.5) - 1
    slots, keys = np.full(mask + 1, -1, np.int32), np.empty((windows.size, WINDOW), np.int64)
    quads, count = np.empty((rows, across), np.int64), 0
    for frame in range(batch):
        for y in range(rows):
            quad = np.int64(0)
            for x in range(columns):
                quad = quad << 16 | item(ids, (frame * rows + y) * columns + x)
                if x >= WINDOW - 1:
                    quads[y, np.uintp(x - WINDOW + 1)] = quad
        for position in range(len(corners)):
            at = corners[position, 0] * across + corners[position, 1]
            a, b = item(quads, at), item(quads, at + across)
            c, d = item(quads, at + 2 * across), item(quads, at + 3 * across)
            mixed = a * 0x2545F4914F6CDD1D + b * 0x5851F42D4C957F2D + c * 0x14057B7EF767814F + d
            slot = ((mixed ^ mixed >> 29) * 0x369DEA0F31A53F85 >> 32) & mask
            n = np.intp(item(slots, slot))
            while n >= 0 and (
                item(keys, 4 * n) ^ a
                | item(keys, 4 * n + 1) ^ b
                | item(keys, 4 * n + 2) ^ c
                | item(keys, 4 * n + 3) ^ d
            ):
                slot = (slot + 1) & mask
                n = np.intp(item(slots, slot))
            if n < 0:
                n = slots[slot] = np.intp(count)
                keys[n, 0], keys[n, 1], keys[n, 2], keys[n, 3] = a, b, c, d
                count += 1
            windows[position, frame] = n
    return keys[:count].copy()


@njit(inline="always")
def _table_row(keys: np.ndarray, window: int, offset: int) -> int:
    quad = item(keys, WINDOW * window + offset // WINDOW)
    return (quad >> 48 - 16 * (offset % WINDOW) & 0xFFFF) * ROW + offset * OUTPUT_CHANNELS


@njit
def _features(cells: np.ndarray, matrix: np.ndarray, bias: np.ndarray, keys: np.ndarray) -> Any:
    """Returns the table [pattern, ROW], and each window's features after the ReLU."""
    table, start = aligned_empty(1, len(cells), ROW)[0], np.zeros((1, ROW), np.float32)
    for channel in range(OUTPUT_CHANNELS):
        start[0, channel] = bias[channel]
    multiply(cells, matrix, start, table)
    features = aligned_empty(1, len(keys), OUTPUT_CHANNELS)[0]
    for window in range(len(keys)):
        total = load(table, _table_row(keys, window, 0), OUTPUT_CHANNELS)
        for offset in range(1, WINDOW * WINDOW):
            total = total + load(table, _table_row(keys, window, offset), OUTPUT_CHANNELS)
        store(features, window * OUTPUT_CHANNELS, where_less(total, 0.0, 0.0, total))
    return table, features


@njit
def _distinct(
    windows: np.ndarray, features: np.ndarray, row_of: np.ndarray, found: np.ndarray, x: np.ndarray
) -> int:
    """Lists one position's distinct `windows` in `found`, and puts their features in `x`.

    `row_of[window]` becomes the window's row in both. What it held before does not matter.
    """
    count = 0
    for frame in range(len(windows)):
        window = np.uintp(windows[frame])
        row = np.uintp(row_of[window])
        is_known = (row < count) & (found[row] == window)
        found[count] = window  # Without a branch, which could not be predicted.
        row_of[window] = row if is_known else count
        count += not is_known
    for index in range(count):
        window_features = load(features, np.intp(found[index]) * OUTPUT_CHANNELS, OUTPUT_CHANNELS)
        store(x, index * OUTPUT_CHANNELS, window_features)
    return count


@njit(inline="always")
def _add_row(target: np.ndarray, row: int, source: np.ndarray, source_row: int, width: int) -> None:
    for lane in range(0, width, LANES):
        at = row * width + lane
        store(target, at, load(target, at, LANES) + load(source, source_row * width + lane, LANES))


_MATRIX = "f4[:, ::1]"
_INPUTS = f"{_MATRIX}, {_MATRIX}, f4[::1], {_MATRIX}, i8[:, ::1], i4[:, ::1]"


@kernel(f"void({_INPUTS}, {_MATRIX})")
def _forward(
    cells: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    weight: np.ndarray,
    keys: np.ndarray,
    windows: np.ndarray,
    out: np.ndarray,
) -> None:
    (batch, width), features = out.shape, _features(cells, matrix, bias, keys)[1]
    row_of, found = np.zeros(len(keys), np.int32), np.zeros(batch + 1, np.int32)
    x, y = aligned_empty(1, batch, OUTPUT_CHANNELS)[0], aligned_empty(1, batch, width)[0]
    zeros = np.zeros((1, width), np.float32)
    for position in range(len(windows)):
        by_frame = windows[position]
        count = _distinct(by_frame, features, row_of, found, x)
        block = weight[position * OUTPUT_CHANNELS : (position + 1) * OUTPUT_CHANNELS]
        multiply_unpacked(x[:count], block, zeros, y[:count])
        for frame in range(batch):
            _add_row(out, frame, y, item(row_of, by_frame[frame]), width)


@kernel(f"void({_INPUTS}, {_MATRIX}, {_MATRIX}, {_MATRIX}, f4[::1], {_MATRIX}, f4[::1])")
def _backward(
    cells: np.ndarray,
    matrix: np.ndarray,
    bias: np.ndarray,
    weight: np.ndarray,
    keys: np.ndarray,
    windows: np.ndarray,
    gradient: np.ndarray,
    for_cells: np.ndarray,
    for_matrix: np.ndarray,
    for_bias: np.ndarray,
    for_weight: np.ndarray,
    for_offset: np.ndarray,
) -> None:
    (batch, width), (table, features) = gradient.shape, _features(cells, matrix, bias, keys)
    row_of, found = np.zeros(len(keys), np.int32), np.zeros(batch + 1, np.int32)
    x, for_x = (
        aligned_empty(1, batch, OUTPUT_CHANNELS)[0],
        aligned_empty(1, batch, OUTPUT_CHANNELS)[0],
    )
    for_y, transposed = (
        aligned_empty(1, batch, width)[0],
        aligned_empty(1, width, OUTPUT_CHANNELS)[0],
    )
    for_features = aligned_empty(1, len(keys), OUTPUT_CHANNELS)[0]
    zeros = np.zeros((1, max(width, ROW)), np.float32)
    for_features.fill(0)
    for position in range(len(windows)):
        by_frame, first = windows[position], position * OUTPUT_CHANNELS
        count = _distinct(by_frame, features, row_of, found, x)
        for_y[:count].fill(0)
        for frame in range(batch):
            _add_row(for_y, item(row_of, by_frame[frame]), gradient, frame, width)
        multiply_unpacked(
            x[:count].T, for_y[:count], zeros, for_weight[first : first + OUTPUT_CHANNELS]
        )
        for channel in range(0, OUTPUT_CHANNELS, BLOCK):
            for output in range(0, width, BLOCK):
                source = np.intp(weight.ctypes.data) + 4 * ((first + channel) * width + output)
                target = np.intp(transposed.ctypes.data) + 4 * (output * OUTPUT_CHANNELS + channel)
                transpose_block(source, 4 * width, target, 4 * OUTPUT_CHANNELS)
        multiply_unpacked(for_y[:count], transposed, zeros, for_x[:count])
        for row in range(count):
            _add_row(for_features, found[row], for_x, row, OUTPUT_CHANNELS)

    table.fill(0)
    for_bias.fill(0)
    for window in range(len(keys)):
        at = window * OUTPUT_CHANNELS
        incoming = load(for_features, at, OUTPUT_CHANNELS)
        passed = where_less(0.0, load(features, at, OUTPUT_CHANNELS), incoming, 0.0)
        store(for_bias, 0, load(for_bias, 0, OUTPUT_CHANNELS) + passed)
        for offset in range(WINDOW * WINDOW):
            row = _table_row(keys, window, offset)
            store(table, row, load(table, row, OUTPUT_CHANNELS) + passed)
    multiply(table, matrix.T, zeros, for_cells)
    multiply(cells.T, table, zeros, for_matrix)
    for_offset.fill(0)
    for frame in range(batch):
        _add_row(for_offset, 0, gradient, frame, width)
