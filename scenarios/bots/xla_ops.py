"""XLA's operations, on batched values. Field numbers are those of XLA's `xla_data.proto`."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import nn

from encoders.kernels.affine import product
from scenarios.bots.ops import Op, permuted, same_batch
from scenarios.bots.program import Builder, Value, constant
from scenarios.bots.saved_model import read_fields

Reducer = Callable[[Builder, Sequence[Value]], list[Value]]

_DOT = {"left_summed": 1, "right_summed": 2, "left_batch": 3, "right_batch": 4}
_GATHER = {"offsets": 1, "collapsed": 2, "indexed": 3, "index_axis": 4}
_CONVOLUTION = {
    "kernel_in": 3,
    "kernel_out": 4,
    "kernel_spatial": 6,
    "input_batch": 7,
    "input_feature": 8,
    "output_batch": 9,
    "output_feature": 10,
    "input_spatial": 11,
    "output_spatial": 12,
}


def _others(value: Value, taken: Sequence[int]) -> list[int]:
    return [axis for axis in range(len(value.shape)) if axis not in taken]


@dataclasses.dataclass(frozen=True, eq=False)
class Layer:
    """A program's step that multiplies by a constant matrix."""

    weight: torch.Tensor  # [input, output]

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        if x.dtype != torch.float32:
            return x @ self.weight
        # On a few rows, our kernel takes half the time of torch's.
        return product(x.reshape(1, -1, x.shape[-1]), self.weight[None]).view(*x.shape[:-1], -1)


def _dot(builder: Builder, node: Any, left: Value, right: Value) -> Value:
    axes = read_fields(node.attr["dimension_numbers"].s, _DOT)
    left_free = _others(left, axes["left_batch"] + axes["left_summed"])
    right_free = _others(right, axes["right_batch"] + axes["right_summed"])
    shape = [left.shape[axis] for axis in axes["left_batch"] + left_free]
    shape += [right.shape[axis] for axis in right_free]

    def as_matrices(value: Value, *groups: list[int]) -> Value:
        sides = [math.prod(value.shape[axis] for axis in group) for group in groups]
        order = [axis for group in groups for axis in group]
        return builder.reshape(permuted(builder, value, order), sides)

    if right.is_constant and not axes["left_batch"]:  # A layer: one product for all seats.
        weight = as_matrices(right, axes["right_summed"], right_free).tensor[0].contiguous()
        rows = as_matrices(left, left_free, axes["left_summed"])
        return builder.reshape(builder.apply(Layer(weight), rows), shape)
    left = as_matrices(left, axes["left_batch"], left_free, axes["left_summed"])
    right = as_matrices(right, axes["right_batch"], axes["right_summed"], right_free)
    return builder.reshape(builder.apply(torch.matmul, left, right), shape)


@dataclasses.dataclass(frozen=True, eq=False)
class Convolution:
    """A program's step on images [seat, batch, height, width, channels]."""

    weight: torch.Tensor  # [output, input, height, width]
    stride: list[int]
    padding: list[int]
    dilation: list[int]
    groups: int

    def __call__(self, x: torch.Tensor) -> torch.Tensor:
        images = x.flatten(0, 1).permute(0, 3, 1, 2)
        if any(self.padding):
            images = nn.functional.pad(images, self.padding[2:] + self.padding[:2])
        maps = nn.functional.conv2d(
            images, self.weight, None, self.stride, 0, self.dilation, self.groups
        )
        return maps.permute(0, 2, 3, 1).unflatten(0, x.shape[:2])


def _convolution(builder: Builder, node: Any, image: Value, kernel: Value, *rest: Value) -> Value:
    fields = read_fields(node.attr["dimension_numbers"].s, _CONVOLUTION)
    axes = {name: numbers or [0] for name, numbers in fields.items()}
    stride, padding, input_dilation, dilation, [groups] = (value.integers() for value in rest)
    if not kernel.is_constant or input_dilation != [1, 1]:
        raise NotImplementedError("a convolution that is transposed, not 2D, or of varying weights")
    kernel = permuted(
        builder, kernel, axes["kernel_out"] + axes["kernel_in"] + axes["kernel_spatial"]
    )
    weight = kernel.tensor[0].contiguous(memory_format=torch.channels_last)

    convolve = Convolution(weight, stride, padding, dilation, groups)
    order = axes["input_batch"] + axes["input_spatial"] + axes["input_feature"]
    maps = builder.apply(convolve, permuted(builder, image, order))
    places = axes["output_batch"] + axes["output_spatial"] + axes["output_feature"]
    return permuted(builder, maps, [places.index(axis) for axis in range(4)])


def _gather(builder: Builder, node: Any, source: Value, starts: Value, sizes: Value) -> Value:
    axes = read_fields(node.attr["dimension_numbers"].s, _GATHER)
    [index_axis], sides = axes["index_axis"] or [0], sizes.integers()
    if index_axis == len(starts.shape):
        starts = builder.reshape(starts, (*starts.shape, 1))
    starts = permuted(builder, starts, [*_others(starts, [index_axis]), index_axis])
    numbering = torch.arange(source.tensor.numel()).view(source.shape)
    window = numbering[tuple(map(slice, sides))].squeeze(tuple(axes["collapsed"]))
    strides = torch.tensor([numbering.stride(axis) for axis in axes["indexed"]])
    last_start = torch.tensor([source.shape[axis] - sides[axis] for axis in axes["indexed"]])

    def flat_indices(start: torch.Tensor) -> torch.Tensor:
        corner = (start.clamp(min=0).minimum(last_start) * strides).sum(-1)
        return corner.view(*corner.shape, *[1] * window.ndim) + window

    indices = builder.apply(flat_indices, starts)
    places = _others(indices, axes["offsets"]) + axes["offsets"]
    indices = permuted(builder, indices, [places.index(axis) for axis in range(len(places))])
    source, flat = builder.reshape(source, [-1]), builder.reshape(indices, [-1])
    if flat.is_constant:
        taken = builder.move(lambda x: x.index_select(1, flat.tensor[0]), source)
    else:
        taken = builder.apply(_take, source, flat)
    return builder.reshape(taken, indices.shape)


def _take(source: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    source, index = same_batch([source, index])
    return source.gather(1, index)


def variadic_reduce(builder: Builder, node: Any, reducer: Reducer, *values: Value) -> list[Value]:
    """Folds `reducer` along the axes. JAX writes argmax this way, and that becomes one call."""
    inputs, results = values[: len(values) // 2], list(values[len(values) // 2 :])
    reduced = list(node.attr["dimensions_to_reduce"].list.i)
    kept = _others(inputs[0], reduced)
    shape = [inputs[0].shape[axis] for axis in kept]
    rows = [builder.reshape(permuted(builder, v, kept + reduced), [*shape, -1]) for v in inputs]
    if _is_argmax(reducer, rows, results):
        index_type = rows[1].tensor.dtype
        best = builder.apply(lambda x: x.argmax(-1).to(index_type), rows[0])
        return [builder.apply(lambda x: x.amax(-1), rows[0]), best]
    for position in range(rows[0].shape[-1]):
        select = functools.partial(torch.select, dim=-1, index=position)
        results = reducer(builder, [*results, *(builder.move(select, row) for row in rows)])
    return results


def _is_argmax(reducer: Reducer, rows: Sequence[Value], initial: Sequence[Value]) -> bool:
    if len(rows) != 2 or not all(value.is_constant for value in (rows[1], *initial)):
        return False
    counts_up = bool((rows[1].tensor == torch.arange(rows[1].shape[-1])).all())
    if not counts_up or [value.tensor.item() for value in initial] != [-math.inf, 0]:
        return False
    # Larger, smaller and tied values, each with the lower index first and with it last.
    a, i = torch.tensor([2.0, 2, -1, -1, 3, 3]), torch.tensor([0, 1, 0, 1, 0, 1], dtype=torch.int32)
    b = torch.tensor([-1.0, -1, 2, 2, 3, 3])
    best, index = reducer(Builder(), [constant(tensor) for tensor in (a, i, b, 1 - i)])
    return best.integers() == [2, 2, 2, 2, 3, 3] and index.integers() == [0, 1, 1, 0, 0, 0]


XLA_OPS: dict[str, Op] = {"XlaConvV2": _convolution, "XlaDotV2": _dot, "XlaGather": _gather}
