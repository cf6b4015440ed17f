"""The cells' features and the heads of `encoders.attention`, one frame at a time.

A frame's features stay in the first-level cache, and the backward pass computes them again.
"""

from typing import Any

import numpy as np
import torch
from numba import njit

from encoders.attention import CHANNELS, DIRECTIONS, HEADS, Geometry
from encoders.kernels.affine import array
from encoders.kernels.simd import (
    aligned_empty,
    exp,
    item,
    kernel,
    load,
    multiply_add,
    store,
    where_less,
)

_Tensor = torch.Tensor
_Array = np.ndarray


def summarise(ids: _Tensor, labels: _Tensor, own_cell: int, vocabulary: int) -> _Tensor:
    """Returns the context's input, from `ids` [agent, batch, cell] and `labels` [tile, layer]."""
    out = torch.zeros(*ids.shape[:2], 2 * vocabulary)
    _summarise(ids.flatten(0, 1).numpy(), labels.numpy(), own_cell, out.flatten(0, 1).numpy())
    return out


def attend(
    table: _Tensor, queries: _Tensor, slopes: _Tensor, ids: _Tensor, geometry: Geometry
) -> _Tensor:
    """Computes each frame's directions and near cells, [agent, batch, feature].

    Args:
        table: A tile's features in its own cell and in its neighbours, [agent, tile, 2 × channel].
        queries: The shift and then each head's query, [agent, batch, (1 + head) × channel].
        slopes: What a step of distance takes from each head's scores, [agent, head].
        ids: Each cell's tile, int32 [agent, batch, cell].
        geometry: The view's.
    """
    return _Function.apply(table, queries, slopes.contiguous(), ids, geometry)


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *inputs, (columns, _, distances, directions, near) = arguments
        ctx.inputs = *map(array, inputs), columns, distances, directions, near
        out = torch.empty(*inputs[3].shape[:2], DIRECTIONS * HEADS + len(near) * CHANNELS)
        _forward(*ctx.inputs, out.numpy())
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: _Tensor) -> Any:
        found = [torch.zeros(leaf.shape) for leaf in ctx.inputs[:3]]
        _backward(*ctx.inputs, gradients[0].contiguous().numpy(), *map(array, found))
        return *found, None, None


@kernel("void(i4[:, ::1], i4[:, ::1], i8, f4[:, ::1])")
def _summarise(ids: _Array, labels: _Array, own_cell: int, out: _Array) -> None:
    size, layers = out.shape[1] // 2, labels.shape[1]
    for frame in range(len(ids)):
        row = out[frame]
        for layer in range(layers):
            row[labels[ids[frame, own_cell], layer]] += 2
        for tile in ids[frame]:
            for at in range(tile * layers, (tile + 1) * layers):
                if item(labels, at) > 0:
                    row[np.uintp(size + item(labels, at))] += 1
        row[0] = 0
        for at in range(size, 2 * size):
            if row[at] > 0:
                row[at] = np.log1p(row[at]) / 2


@njit(inline="always")
def _bordered(cells: int, columns: int) -> tuple[_Array, _Array]:
    """Returns zeros for the cells and a border round them, and where each cell starts in those."""
    padded = aligned_empty(1, (cells // columns + 2) * (columns + 1), CHANNELS)
    padded[:] = 0
    index = np.arange(cells)
    return padded, (index + index // columns + columns + 1) * CHANNELS


@njit(inline="always")
def _room(count: int, columns: int) -> Any:
    """Returns the arrays that `_features` and `_shares` work in."""
    cells, shares = aligned_empty(1, count, CHANNELS), aligned_empty(1, count, HEADS)
    return cells, shares, _bordered(count, columns), aligned_empty(1, CHANNELS, HEADS)


@njit(inline="always")
def _around(padded: _Array, at: int, columns: int) -> Any:
    row = (columns + 1) * CHANNELS
    beside = load(padded, at - CHANNELS, CHANNELS) + load(padded, at + CHANNELS, CHANNELS)
    return beside + (load(padded, at - row, CHANNELS) + load(padded, at + row, CHANNELS))


@njit(inline="always")
def _features(
    table: _Array, queries: _Array, ids: _Array, columns: int, border: Any, cells: _Array
) -> None:
    """Fills `cells` [cell, channel] for one frame."""
    (padded, starts), shift = border, load(queries, 0, CHANNELS)
    for cell in range(len(ids)):
        given = load(table, (2 * item(ids, cell) + 1) * CHANNELS, CHANNELS)
        store(padded, item(starts, cell), given)
    for cell in range(len(ids)):
        x = load(table, 2 * item(ids, cell) * CHANNELS, CHANNELS) + shift
        x = x + _around(padded, item(starts, cell), columns)
        store(cells, cell * CHANNELS, where_less(x, 0.0, 0.0, x))


@njit(inline="always")
def _shares(
    cells: _Array, queries: _Array, slopes: _Array, distances: _Array, keys: _Array, shares: _Array
) -> None:
    """Fills `shares` [cell, head] for one frame. `keys` is room for the transposed queries."""
    for head in range(HEADS):
        for channel in range(CHANNELS):
            keys[0, channel, head] = item(queries, (1 + head) * CHANNELS + channel)
    falls = 0.0 - load(slopes, 0, HEADS)
    zero = falls * 0.0
    best = zero - 1e30
    for cell in range(len(distances)):
        even, odd, at = falls * item(distances, cell), zero, cell * CHANNELS
        for channel in range(0, CHANNELS, 2):
            even = multiply_add(item(cells, at + channel), load(keys, channel * HEADS, HEADS), even)
            other = load(keys, (channel + 1) * HEADS, HEADS)
            odd = multiply_add(item(cells, at + channel + 1), other, odd)
        score = even + odd
        store(shares, cell * HEADS, score)
        best = where_less(best, score, score, best)
    total = zero
    for cell in range(len(distances)):
        below = load(shares, cell * HEADS, HEADS) - best
        # Tiny shares would give denormal gradients, which are slow.
        share = where_less(below, -25.0, 0.0, exp(below))
        store(shares, cell * HEADS, share)
        total = total + share
    scale = 1.0 / total
    for cell in range(len(distances)):
        store(shares, cell * HEADS, load(shares, cell * HEADS, HEADS) * scale)


_INPUTS = (
    "f4[:, :, ::1], f4[:, :, ::1], f4[:, ::1], i4[:, :, ::1], i8, f4[::1], f4[:, ::1], i8[::1]"
)


@kernel(f"void({_INPUTS}, f4[:, :, ::1])")
def _forward(
    table: _Array,
    queries: _Array,
    slopes: _Array,
    ids: _Array,
    columns: int,
    distances: _Array,
    directions: _Array,
    near: _Array,
    out: _Array,
) -> None:
    count = len(distances)
    cells, shares, border, keys = _room(count, columns)
    for agent, frame in np.ndindex(ids.shape[:2]):
        asked, found = queries[agent, frame], out[agent, frame]
        _features(table[agent], asked, ids[agent, frame], columns, border, cells)
        _shares(cells, asked, slopes[agent], distances, keys, shares)
        for way in range(DIRECTIONS):
            total = load(shares, 0, HEADS) * item(directions, way)
            for cell in range(1, count):
                value = item(directions, cell * DIRECTIONS + way)
                total = multiply_add(value, load(shares, cell * HEADS, HEADS), total)
            store(found, way * HEADS, total)
        for index, cell in enumerate(near):
            features = load(cells, cell * CHANNELS, CHANNELS)
            store(found, DIRECTIONS * HEADS + index * CHANNELS, features)


@njit(inline="always")
def _to_scores(shares: _Array, directions: _Array, incoming: _Array, scores: _Array) -> None:
    """Fills `scores` [cell, head] with the gradient before the softmax."""
    mean = zero = load(shares, 0, HEADS) * 0.0
    for cell in range(len(directions)):
        total = zero
        for way in range(DIRECTIONS):
            value = item(directions, cell * DIRECTIONS + way)
            total = multiply_add(value, load(incoming, way * HEADS, HEADS), total)
        store(scores, cell * HEADS, total)
        mean = multiply_add(total, load(shares, cell * HEADS, HEADS), mean)
    for at in range(0, len(directions) * HEADS, HEADS):
        store(scores, at, (load(scores, at, HEADS) - mean) * load(shares, at, HEADS))


@njit(inline="always")
def _add(target: _Array, at: int, channels: Any) -> None:
    store(target, at, load(target, at, CHANNELS) + channels)


@kernel(f"void({_INPUTS}, f4[:, :, ::1], f4[:, :, ::1], f4[:, :, ::1], f4[:, ::1])")
def _backward(
    table: _Array,
    queries: _Array,
    slopes: _Array,
    ids: _Array,
    columns: int,
    distances: _Array,
    directions: _Array,
    near: _Array,
    gradient: _Array,
    for_table: _Array,
    for_queries: _Array,
    for_slopes: _Array,
) -> None:
    count = len(distances)
    cells, shares, border, keys = _room(count, columns)
    (padded, starts), scores = border, aligned_empty(1, count, HEADS)
    outputs = np.full(count, -1)
    outputs[near] = DIRECTIONS * HEADS + CHANNELS * np.arange(len(near))
    for agent, frame in np.ndindex(ids.shape[:2]):
        asked, incoming, tiles = queries[agent, frame], gradient[agent, frame], ids[agent, frame]
        rows, for_asked = for_table[agent], for_queries[agent, frame]
        _features(table[agent], asked, tiles, columns, border, cells)
        _shares(cells, asked, slopes[agent], distances, keys, shares)
        _to_scores(shares, directions, incoming, scores)
        for_shift = zero = load(for_asked, 0, CHANNELS)
        falls = load(for_slopes, agent * HEADS, HEADS)
        for cell in range(count):
            at = item(outputs, cell)
            total = zero if at < 0 else load(incoming, at, CHANNELS)
            for head in range(HEADS):
                query = load(asked, (1 + head) * CHANNELS, CHANNELS)
                total = multiply_add(item(scores, cell * HEADS + head), query, total)
            total = where_less(0.0, load(cells, cell * CHANNELS, CHANNELS), total, 0.0)
            store(padded, item(starts, cell), total)
            for_shift = for_shift + total
            falls = multiply_add(-item(distances, cell), load(scores, cell * HEADS, HEADS), falls)
        store(for_asked, 0, for_shift)
        store(for_slopes, agent * HEADS, falls)
        for cell in range(count):
            at, row = item(starts, cell), 2 * item(tiles, cell) * CHANNELS
            _add(rows, row, load(padded, at, CHANNELS))
            _add(rows, row + CHANNELS, _around(padded, at, columns))
        for head in range(0, HEADS, 2):
            even = odd = zero
            for cell in range(count):
                features, at = load(cells, cell * CHANNELS, CHANNELS), cell * HEADS + head
                even = multiply_add(item(scores, at), features, even)
                odd = multiply_add(item(scores, at + 1), features, odd)
            store(for_asked, (1 + head) * CHANNELS, even)
            store(for_asked, (2 + head) * CHANNELS, odd)
