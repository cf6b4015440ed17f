"""TensorFlow's ordinary operations, on batched values. XLA's are in `xla_ops`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from tensorboard.compat.proto import types_pb2
from tensorboard.util import tensor_util

from scenarios.bots.program import UINT32, Builder, Function, Value, constant
from scenarios.bots.registers import OPCODES

Op = Callable[..., Value]  # (builder, node, *inputs)

_DTYPES = {
    types_pb2.DT_FLOAT: torch.float32,
    types_pb2.DT_INT32: torch.int32,
    types_pb2.DT_UINT8: torch.uint8,
    types_pb2.DT_BOOL: torch.bool,
    types_pb2.DT_UINT32: UINT32,
}


def torch_dtype(dtype: int) -> torch.dtype:
    if dtype not in _DTYPES:
        raise NotImplementedError(f"the type {types_pb2.DataType.Name(dtype)}")
    return _DTYPES[dtype]


def same_batch(tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    batch = max(tensor.shape[0] for tensor in tensors)
    return [t if t.shape[0] == batch else t.expand(batch, *t.shape[1:]) for t in tensors]


def _const(builder: Builder, node: Any) -> Value:
    proto = node.attr["value"].tensor
    dtype = torch_dtype(proto.dtype)
    if proto.dtype == types_pb2.DT_UINT32 and not proto.tensor_content:  # make_ndarray fails.
        shape = [side.size for side in proto.tensor_shape.dim]
        values = list(proto.uint32_val) or [0]
        array = np.array(values + values[-1:] * (int(np.prod(shape)) - len(values))).reshape(shape)
    else:
        array = tensor_util.make_ndarray(proto)
    return constant(torch.from_numpy(array.astype(np.int64) if dtype is UINT32 else array.copy()))


def _elementwise(function: Function, builder: Builder, node: Any, *values: Value) -> Value:
    rank = max(len(value.shape) for value in values)
    aligned = [builder.reshape(v, (1,) * (rank - len(v.shape)) + v.shape) for v in values]
    if node.op in OPCODES and builder.in_registers(aligned):
        numbers = builder.registers.emit(node.op, *map(builder.register_numbers, aligned))
        return Value(next(v.kind for v in aligned if not v.is_constant), numbers)
    if node.op in ("AddV2", "Sub", "Mul", "LeftShift") and values[0].tensor.dtype is UINT32:
        return builder.apply(lambda *xs: function(*xs) & 0xFFFF_FFFF, *aligned)
    return builder.apply(function, *aligned)


def _select(builder: Builder, node: Any, condition: Value, then: Value, otherwise: Value) -> Value:
    if condition.is_constant and not condition.shape and then.shape == otherwise.shape:
        return then if condition.tensor.item() else otherwise
    return _elementwise(torch.where, builder, node, condition, then, otherwise)


def _cast(builder: Builder, node: Any, value: Value) -> Value:
    dtype = torch_dtype(node.attr["DstT"].type)
    if dtype is UINT32:
        return builder.apply(lambda x: x.to(UINT32) & 0xFFFF_FFFF, value)
    return builder.apply(lambda x: x.to(dtype), value)


def _bitcast(builder: Builder, node: Any, value: Value) -> Value:
    if (value.tensor.dtype, torch_dtype(node.attr["type"].type)) != (UINT32, torch.float32):
        raise NotImplementedError("a Bitcast other than from uint32 to float32")
    return builder.apply(lambda x: x.int().view(torch.float32), value)


def _broadcast_to(builder: Builder, node: Any, value: Value, shape: Value) -> Value:
    sides = shape.integers()
    aligned = builder.reshape(value, (1,) * (len(sides) - len(value.shape)) + value.shape)
    return builder.move(lambda x: x.expand(-1, *sides), aligned)


def permuted(builder: Builder, value: Value, order: Sequence[int]) -> Value:
    axes = [0, *(axis + 1 for axis in order)]
    return builder.move(lambda x: x.permute(axes), value)


def _batched_axis(axis: int) -> int:
    return axis + 1 if axis >= 0 else axis


def _concat(builder: Builder, node: Any, *values: Value) -> Value:
    axis = _batched_axis(values[-1].integers()[0])
    return builder.move(lambda *xs: torch.cat(same_batch(xs), axis), *values[:-1])


def _pack(builder: Builder, node: Any, *values: Value) -> Value:
    axis = _batched_axis(node.attr["axis"].i)
    return builder.move(lambda *xs: torch.stack(same_batch(xs), axis), *values)


def _strided_slice(builder: Builder, node: Any, value: Value, *bounds: Value) -> Value:
    def is_set(mask: str, axis: int) -> bool:
        return bool(node.attr[f"{mask}_mask"].i >> axis & 1)

    index: list[Any] = [slice(None)]
    for axis, (begin, end, step) in enumerate(zip(*(b.integers() for b in bounds), strict=True)):
        if is_set("ellipsis", axis) or is_set("new_axis", axis):
            index.append(... if is_set("ellipsis", axis) else None)
        elif is_set("shrink_axis", axis):
            index.append(begin)
        else:
            ends = (None if is_set("begin", axis) else begin, None if is_set("end", axis) else end)
            index.append(slice(*ends, step))
    key = tuple(index)
    return builder.move(lambda x: x[key], value)


def _range(builder: Builder, node: Any, *bounds: Value) -> Value:
    start, limit, delta = (bound.integers()[0] for bound in bounds)
    return constant(torch.arange(start, limit, delta, dtype=bounds[0].tensor.dtype))


def _reduce(function: Function, builder: Builder, node: Any, value: Value, axes: Value) -> Value:
    dimensions, keep = [_batched_axis(axis) for axis in axes.integers()], node.attr["keep_dims"].b
    if not dimensions:
        return value
    return builder.apply(lambda x: function(x, dimensions, keep).to(x.dtype), value)


_ELEMENTWISE: dict[str, Function] = {
    "Abs": torch.abs,
    "AddV2": torch.add,
    "BitwiseAnd": torch.bitwise_and,
    "BitwiseOr": torch.bitwise_or,
    "BitwiseXor": torch.bitwise_xor,
    "Equal": torch.eq,
    "Exp": torch.exp,
    "Expm1": torch.expm1,
    "Greater": torch.gt,
    "GreaterEqual": torch.ge,
    "IsFinite": torch.isfinite,
    "LeftShift": lambda a, b: a << b.clamp(0, 31),
    "Less": torch.lt,
    "LessEqual": torch.le,
    "Log": torch.log,
    "Log1p": torch.log1p,
    "LogicalAnd": torch.logical_and,
    "LogicalNot": torch.logical_not,
    "LogicalOr": torch.logical_or,
    "Maximum": torch.maximum,
    "Minimum": torch.minimum,
    "Mul": torch.mul,
    "Neg": torch.neg,
    "NotEqual": torch.ne,
    "RealDiv": torch.div,
    "RightShift": lambda a, b: a >> b.clamp(0, 31),
    "Rsqrt": torch.rsqrt,
    "Sigmoid": torch.sigmoid,
    "Sqrt": torch.sqrt,
    "Square": torch.square,
    "Sub": torch.sub,
    "Tanh": torch.tanh,
}
_REDUCTIONS: dict[str, Function] = {
    "All": torch.all,
    "Any": torch.any,
    "Max": torch.amax,
    "Min": torch.amin,
    "Sum": torch.sum,
}

OPS: dict[str, Op] = {
    **{name: functools.partial(_elementwise, f) for name, f in _ELEMENTWISE.items()},
    **{name: functools.partial(_reduce, f) for name, f in _REDUCTIONS.items()},
    **dict.fromkeys(("Identity", "PreventGradient", "StopGradient"), lambda b, node, value: value),
    "Bitcast": _bitcast,
    "BroadcastTo": _broadcast_to,
    "Cast": _cast,
    "ConcatV2": _concat,
    "Const": _const,
    "Pack": _pack,
    "Range": _range,
    "Reshape": lambda builder, node, value, shape: builder.reshape(value, shape.integers()),
    "SelectV2": _select,
    "StridedSlice": _strided_slice,
    "Transpose": lambda builder, node, value, order: permuted(builder, value, order.integers()),
}
