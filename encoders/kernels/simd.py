"""Vectors of float32 for numba, which does not keep accumulators in registers by itself.

LLVM splits a vector into whatever registers the CPU has. Lanes never mix, so a result does not
depend on the number of lanes. Offsets count elements from an array's first, and are not checked.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from encoders.kernels.caching import cached_njit

_FEATURES = config.CPU_FEATURES  # Set by NUMBA_CPU_FEATURES, in place of the host's.
# The lanes of two registers, so that four rows of accumulators hide a multiply-add's latency.
WIDE = 32 if "+avx512f" in (_FEATURES or binding.get_host_cpu_features().flatten()) else 16
BLOCK = WIDE // 2


def kernel(signature: str) -> Callable[[Callable[..., Any]], Any]:
    """Compiles a function at import, for one numba signature."""
    return cached_njit(signature, nogil=True, error_model="numpy")


class _Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        self.llvm = ir.VectorType(ir.FloatType(), lanes)
        super().__init__(name=f"float32x{lanes}")

    def __reduce__(self) -> tuple[Any, ...]:
        return _Vector, (self.lanes,)


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


def _address(context: Any, builder: Any, signature: Any, args: Any, vector: _Vector) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    return builder.bitcast(builder.gep(data, [args[1]]), vector.llvm.as_pointer())


def spread(builder: Any, scalar: Any, vector: ir.VectorType) -> Any:
    first = builder.insert_element(vector(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), vector.count)(None))


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, offset: Any, lanes: Any) -> Any:
    if not isinstance(lanes, types.IntegerLiteral):
        return None
    vector = _Vector(lanes.literal_value)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, vector), align=4)

    return vector(array, types.intp, lanes), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, vector), align=4)

    return types.void(array, types.intp, vector), emit


@intrinsic
def item(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return builder.load(builder.gep(data, [args[1]]))

    return array.dtype(array, types.intp), emit


@intrinsic
def transpose_block(
    typing: Any, source: Any, source_step: Any, target: Any, target_step: Any
) -> Any:
    """Transposes BLOCK × BLOCK floats. The arguments are addresses and row strides, in bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, half = ir.VectorType(ir.FloatType(), BLOCK), BLOCK // 2

        def rows(address: Any, step: Any) -> list[Any]:
            starts = (builder.add(address, builder.mul(step, step.type(i))) for i in range(BLOCK))
            return [builder.inttoptr(start, vector.as_pointer()) for start in starts]

        lanes = ir.VectorType(ir.IntType(32), BLOCK)
        masks = [
            lanes([start + i // 2 + i % 2 * BLOCK for i in range(BLOCK)]) for start in (0, half)
        ]
        values = [builder.load(row, align=4) for row in rows(*args[:2])]
        for _ in range(BLOCK.bit_length() - 1):  # So many rounds of interleaving transpose it.
            pairs = zip(values[:half], values[half:], strict=True)
            values = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for value, row in zip(values, rows(*args[2:]), strict=True):
            builder.store(value, row, align=4)

    return types.void(*[types.intp] * 4), emit


def _lanewise(kinds: tuple[Any, ...], operation: Callable[..., Any]) -> Any:
    """Types and emits `operation(builder, *vectors)`, for any mix of vectors and scalars."""
    vector = next(kind for kind in kinds if isinstance(kind, _Vector))

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vectors = [
            value
            if isinstance(kind, _Vector)
            else spread(builder, context.cast(builder, value, kind, types.float32), vector.llvm)
            for kind, value in zip(kinds, args, strict=True)
        ]
        return operation(builder, *vectors)

    return vector(*kinds), emit


def call_llvm(name: str, builder: Any, *vectors: Any) -> Any:
    kind = vectors[0].type
    prototype = ir.FunctionType(kind, [kind] * len(vectors))
    function = cgutils.get_or_insert_function(
        builder.module, prototype, f"llvm.{name}.v{kind.count}f32"
    )
    return builder.call(function, vectors)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    return _lanewise((a, b, c), lambda *args: call_llvm("fmuladd", *args))


@intrinsic
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b. A NaN compares false."""

    def select(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _lanewise((a, b, then, otherwise), select)


@intrinsic
def _floor(typing: Any, x: Any) -> Any:
    return _lanewise((x,), lambda *args: call_llvm("floor", *args))


@intrinsic
def log(typing: Any, x: Any) -> Any:
    return _lanewise((x,), lambda *args: call_llvm("log", *args))


@intrinsic
def _power_of_two(typing: Any, exponent: Any) -> Any:
    def assemble(builder: Any, exponent: Any) -> Any:
        integers = ir.VectorType(ir.IntType(32), exponent.type.count)
        biased = builder.add(builder.fptosi(exponent, integers), integers(127))
        return builder.bitcast(builder.shl(biased, integers(23)), exponent.type)

    return _lanewise((exponent,), assemble)


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        return _lanewise((a, b), lambda builder, a, b: getattr(builder, instruction)(a, b))

    def implementation(a: Any, b: Any) -> Any:
        return apply(a, b)

    @overload(function)
    def for_vectors(a: Any, b: Any) -> Any:
        return implementation if isinstance(a, _Vector) or isinstance(b, _Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@njit
def aligned_empty(blocks: int, rows: int, columns: int) -> np.ndarray:
    """Returns an uninitialised array that starts on a cache line, so that no vector spans two."""
    size = blocks * rows * columns
    memory = np.empty(size + 16, np.float32)
    first = -np.intp(memory.ctypes.data) % 64 // 4
    return memory[first : first + size].reshape(blocks, rows, columns)


@njit
def exp(x: Any) -> Any:
    """Accurate to 2e-7 of the result, with x held within ±60.

    exp(x) is 2^n · exp(r), with a Taylor series for |r| <= ln(2) / 2.
    """
    y = where_less(x, -60.0, -60.0, where_less(60.0, x, 60.0, x))
    n = _floor(multiply_add(y, 1.4426950408889634, 0.5))
    r = multiply_add(n, -0.6931471805599453, y)
    series = multiply_add(r, 1 / 720, 1 / 120)
    for coefficient in (1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        series = multiply_add(series, r, coefficient)
    return series * _power_of_two(n)


@njit
def sigmoid(x: Any) -> Any:
    return 1.0 / (exp(0.0 - x) + 1.0)


@njit
def tanh(x: Any) -> Any:
    return multiply_add(sigmoid(x + x), 2.0, -1.0)
