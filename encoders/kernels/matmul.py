"""A matrix product whose sums always run in index order.

A BLAS picks its order by the shapes, so a row's result would depend on how many environments or
agents share a worker. With this one, a run gives the same bits with any number of workers. It is
also faster on the few rows of acting and of recurrent steps.

The helpers take addresses and strides in bytes.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from encoders.kernels.simd import (
    BLOCK,
    WIDE,
    aligned_empty,
    call_llvm,
    kernel,
    load,
    spread,
    store,
    transpose_block,
)

_FEW_ROWS = 16  # Up to here, copying the weights into panels costs more than it saves.
_DEPTH, _WIDTH, _HEIGHT = 256, 256, 96  # The blocks that stay in the cache.
_LINE = 64
_TALL = WIDE == 32  # With 32 registers, a tile can have eight rows.


@intrinsic(prefer_literal=True)
def _tile(
    typing: Any, x: Any, w: Any, start: Any, out: Any, depth: Any, rows: Any, lanes: Any
) -> Any:
    """out = start + x @ w for `rows` × `lanes` outputs, all held in registers.

    x is (address, row stride, step), w is (address, step, an address to prefetch from), and start
    and out are (address, row stride).
    """
    if not isinstance(rows, types.IntegerLiteral) or not isinstance(lanes, types.IntegerLiteral):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        words = [word for argument in args[:4] for word in cgutils.unpack_tuple(builder, argument)]
        function = _tile_function(builder.module, rows.literal_value, lanes.literal_value)
        builder.call(function, [*words, args[4]])

    triple, pair = types.UniTuple(types.intp, 3), types.UniTuple(types.intp, 2)
    return types.void(triple, triple, pair, pair, types.intp, rows, lanes), emit


def _tile_function(module: ir.Module, rows: int, lanes: int) -> ir.Function:
    name, word = f"tile_{rows}x{lanes}", ir.IntType(64)
    if name in module.globals:
        return module.globals[name]
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [word] * 11), name)
    function.linkage = "internal"
    for attribute in ("noinline", "optsize"):  # Inlined or unrolled, it spills registers.
        function.attributes.add(attribute)
    x, x_row, x_step, w, w_step, ahead, start, start_row, out, out_row, depth = function.args
    builder, vector = (
        ir.IRBuilder(function.append_basic_block()),
        ir.VectorType(ir.FloatType(), lanes),
    )

    def at(kind: Any, address: Any, *steps: tuple[Any, Any]) -> Any:
        for stride, count in steps:
            address = builder.add(address, builder.mul(stride, count))
        return builder.inttoptr(address, kind.as_pointer())

    firsts = [builder.load(at(vector, start, (start_row, word(i))), align=4) for i in range(rows)]
    sums = [cgutils.alloca_once_value(builder, first) for first in firsts]
    with cgutils.for_range(builder, depth) as loop:
        _prefetch(builder, at(ir.IntType(8), ahead, (word(_LINE), loop.index)))
        weights = builder.load(at(vector, w, (w_step, loop.index)), align=4)
        for row, total in enumerate(sums):
            scalar = builder.load(at(vector.element, x, (x_row, word(row)), (x_step, loop.index)))
            terms = spread(builder, scalar, vector), weights, builder.load(total)
            builder.store(call_llvm("fmuladd", builder, *terms), total)
    for row, total in enumerate(sums):
        builder.store(builder.load(total), at(vector, out, (out_row, word(row))), align=4)
    builder.ret_void()
    return function


def _prefetch(builder: Any, pointer: Any) -> None:
    """Emits a prefetch, which is safe at any address."""
    word = ir.IntType(32)
    prototype = ir.FunctionType(ir.VoidType(), [pointer.type, word, word, word])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    builder.call(function, [pointer, word(0), word(2), word(1)])


@njit
def _strip(x: Any, w: Any, start: Any, out: Any, depth: int, rows: int, columns: int) -> None:
    """`_tile` over a strip of any size. Here w is (address, step, panel stride, prefetch)."""
    row = 0
    while row < rows:
        left = rows - row
        height = (
            8
            if _TALL and (left > 12 or left == 8)
            else 6
            if left > 8 or left == 6
            else 4
            if left >= 4
            else min(left, 2)
        )
        x_part = x[0] + row * x[1], x[1], x[2]
        column = 0
        while column < columns:
            address = w[0] + column // WIDE * w[2] + column % WIDE * 4
            w_part = address, w[1], w[3] + column // 16 * depth * _LINE if row == 0 else address
            start_part = start[0] + row * start[1] + 4 * column, start[1]
            out_part = out[0] + row * out[1] + 4 * column, out[1]
            if columns - column >= WIDE:
                if _TALL and height == 8:
                    _tile(x_part, w_part, start_part, out_part, depth, 8, WIDE)
                elif height == 6:
                    _tile(x_part, w_part, start_part, out_part, depth, 6, WIDE)
                elif height == 4:
                    _tile(x_part, w_part, start_part, out_part, depth, 4, WIDE)
                elif height == 2:
                    _tile(x_part, w_part, start_part, out_part, depth, 2, WIDE)
                else:
                    _tile(x_part, w_part, start_part, out_part, depth, 1, WIDE)
                column += WIDE
            else:
                column += _edge(
                    x_part, w_part, start_part, out_part, depth, height, columns - column
                )
        row += height


@njit
def _edge(x: Any, w: Any, start: Any, out: Any, depth: int, rows: int, columns: int) -> int:
    """Computes some of the columns past the last whole panel, and returns how many."""
    if columns >= 16 and rows == 6:  # Half a panel, where panels are 32 wide.
        _tile(x, w, start, out, depth, 6, 16)
        return 16
    if _TALL and columns >= 16 and rows == 8:
        _tile(x, w, start, out, depth, 8, 16)
        return 16
    lanes = 8 if columns >= 8 else 4 if columns >= 4 else 1
    for row in range(0, rows, 2):
        # A last single row is computed twice, through strides of 0.
        two = int(row + 1 < rows)
        x_part = x[0] + row * x[1], x[1] * two, x[2]
        start_part = start[0] + row * start[1], start[1] * two
        out_part = out[0] + row * out[1], out[1] * two
        if lanes == 8:
            _tile(x_part, w, start_part, out_part, depth, 2, 8)
        elif lanes == 4:
            _tile(x_part, w, start_part, out_part, depth, 2, 4)
        else:
            _tile(x_part, w, start_part, out_part, depth, 2, 1)
    return lanes


@njit
def _pack(w: np.ndarray, panels: np.ndarray) -> None:
    """Copies w [depth, columns] to panels [column // width, depth, width]."""
    depth, columns = w.shape
    width = panels.shape[2]
    whole = columns // 16 * 16 if w.strides[1] == 4 else 0
    for k in range(depth):
        for column in range(0, whole, 16):
            target = (column // width * panels.shape[1] + k) * width + column % width
            store(panels, target, load(w, k * w.strides[0] // 4 + column, 16))
    if w.strides[0] == 4 and not whole and depth % BLOCK == 0:
        whole, w_at, at = (
            columns // BLOCK * BLOCK,
            np.intp(w.ctypes.data),
            np.intp(panels.ctypes.data),
        )
        for column in range(0, whole, BLOCK):
            for k in range(0, depth, BLOCK):
                target = (column // width * panels.shape[1] + k) * width + column % width
                transpose_block(
                    w_at + 4 * k + column * w.strides[1], w.strides[1], at + 4 * target, 4 * width
                )
    for column in range(whole, columns):
        source, lane = w[:, column], panels[column // width, :, column % width]
        for k in range(depth):
            lane[k] = source[k]


@kernel("void(f4[:, :], f4[:, :], f4[:, :], f4[:, :])")
def multiply(x: np.ndarray, w: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """out = start + x @ w. `start` may be `out`, or one row for all; their rows are contiguous."""
    rows, (inputs, columns) = len(x), w.shape
    x_at, w_at, out_at = np.intp(x.ctypes.data), np.intp(w.ctypes.data), np.intp(out.ctypes.data)
    first = np.intp(start.ctypes.data), start.strides[0] if len(start) > 1 else 0
    later = out_at, out.strides[0]

    if rows <= _FEW_ROWS and w.strides[1] == 4:
        # Memory is the limit, so the next rows of weights are fetched while these are used.
        block = 64 if columns <= 128 else 32
        for k in range(0, inputs, block):
            here = w_at + k * w.strides[0]
            x_part = x_at + k * x.strides[1], x.strides[0], x.strides[1]
            w_part = here, w.strides[0], 4 * WIDE, here + block * w.strides[0]
            _strip(
                x_part, w_part, later if k else first, later, min(block, inputs - k), rows, columns
            )
        return

    panels = aligned_empty(_WIDTH // WIDE, min(inputs, _DEPTH), WIDE)
    slab = aligned_empty(1, min(inputs, _DEPTH), _HEIGHT)
    panels_at = np.intp(panels.ctypes.data)
    w_part = panels_at, panels.strides[1], panels.strides[0], panels_at
    for k in range(0, inputs, _DEPTH):
        depth, base = min(_DEPTH, inputs - k), later if k else first
        for column in range(0, columns, _WIDTH):
            width = min(_WIDTH, columns - column)
            _pack(w[k : k + depth, column : column + width], panels)
            for row in range(0, rows, _HEIGHT):
                x_part = x_at + row * x.strides[0] + k * x.strides[1], x.strides[0], x.strides[1]
                if x.strides[1] > _LINE:  # A transposed x would thrash the cache.
                    _pack(x[row : row + _HEIGHT, k : k + depth].T, slab)
                    x_part = np.intp(slab.ctypes.data), 4, slab.strides[1]
                start_part = base[0] + row * base[1] + 4 * column, base[1]
                out_part = out_at + row * later[1] + 4 * column, later[1]
                _strip(x_part, w_part, start_part, out_part, depth, min(_HEIGHT, rows - row), width)


@kernel("void(f4[:, :], f4[:, :], f4[:, :], f4[:, :])")
def multiply_unpacked(x: np.ndarray, w: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """As `multiply`, for a `w` with contiguous rows that is small enough for the first cache."""
    w_at = np.intp(w.ctypes.data)
    _strip(
        (np.intp(x.ctypes.data), x.strides[0], x.strides[1]),
        (w_at, w.strides[0], 4 * WIDE, w_at + len(w) * w.strides[0]),
        (np.intp(start.ctypes.data), start.strides[0] if len(start) > 1 else 0),
        (np.intp(out.ctypes.data), out.strides[0]),
        len(w),
        len(x),
        w.shape[1],
    )


@kernel("f4[:, :, ::1](f4[:, :])")
def panels_of(w: np.ndarray) -> np.ndarray:
    """Packs a matrix that many products will use, for `multiply_panels`."""
    panels = aligned_empty(-(-w.shape[1] // WIDE), len(w), WIDE)
    panels[-1].fill(0)
    _pack(w, panels)
    return panels


@kernel("void(f4[:, :], f4[:, :, ::1], f4[:, :], f4[:, :])")
def multiply_panels(x: np.ndarray, panels: np.ndarray, start: np.ndarray, out: np.ndarray) -> None:
    """As `multiply`, with `panels_of(w)`. `out` may be as wide as the zero-padded panels."""
    at = np.intp(panels.ctypes.data)
    _strip(
        (np.intp(x.ctypes.data), x.strides[0], x.strides[1]),
        (at, panels.strides[1], panels.strides[0], at),
        (np.intp(start.ctypes.data), start.strides[0] if len(start) > 1 else 0),
        (np.intp(out.ctypes.data), out.strides[0]),
        panels.shape[1],
        len(x),
        out.shape[1],
    )
