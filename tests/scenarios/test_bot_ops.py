"""Operations in forms that the models at hand do not use, against answers worked out in numpy."""

import numpy as np
import pytest
import torch
from tensorboard.compat.proto import node_def_pb2

from scenarios.bots.fusion import FusedProgram
from scenarios.bots.ops import OPS
from scenarios.bots.program import Builder, constant
from scenarios.bots.xla_ops import XLA_OPS, variadic_reduce


def node(op, **attributes):
    made = node_def_pb2.NodeDef(op=op)
    for name, value in attributes.items():
        setattr(made.attr[name], "s" if isinstance(value, bytes) else "i", value)
    return made


def packed(fields):
    return b"".join(bytes([number << 3 | 2, len(v), *v]) for number, v in fields.items())


def run(op, *arguments, **attributes):
    """Arrays are batches of inputs, and anything else is a constant."""
    builder = Builder()
    inputs = [torch.from_numpy(a) for a in arguments if isinstance(a, np.ndarray)]
    values = [
        builder.input(a.shape[1:], torch.from_numpy(a).dtype)
        if isinstance(a, np.ndarray)
        else constant(torch.tensor(a))
        for a in arguments
    ]
    result = (OPS | XLA_OPS)[op](builder, node(op, **attributes), *values)
    return builder.finish([result])(*inputs)[0].numpy()


def floats(*shape):
    return np.random.default_rng(len(shape)).normal(size=shape).astype(np.float32)


def test_a_dot_with_batch_axes():
    left, right = floats(3, 4, 2, 5), floats(3, 2, 6, 4)
    axes = packed({1: [0], 2: [2], 3: [1], 4: [0]})
    found = run("XlaDotV2", left, right, dimension_numbers=axes)
    np.testing.assert_allclose(found, np.einsum("nkbi,nbjk->nbij", left, right), atol=1e-5)


def test_a_gather_of_windows_clamps_its_starts():
    source, starts = floats(2, 5, 6), np.array([[[0, 1], [4, 5]], [[2, -3], [1, 2]]], np.int32)
    axes = packed({1: [0], 2: [0], 3: [0, 1], 4: [1]})
    found = run("XlaGather", source, starts, [1, 3], dimension_numbers=axes)
    expected = [[source[0, 0, 1:4], source[0, 4, 3:]], [source[1, 2, :3], source[1, 1, 2:5]]]
    np.testing.assert_array_equal(found, np.swapaxes(expected, 1, 2))


def test_a_padded_strided_convolution():
    images, kernel = floats(2, 1, 5, 6, 3), floats(2, 3, 3, 4)
    axes = packed({3: [2], 4: [3], 6: [0, 1], 8: [3], 10: [3], 11: [1, 2], 12: [1, 2]})
    settings = [2, 1], [[1, 0], [0, 2]], [1, 1], [1, 1], 1
    found = run("XlaConvV2", images, kernel.tolist(), *settings, dimension_numbers=axes)
    padded = np.pad(images, [(0, 0), (0, 0), (1, 0), (0, 2), (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (2, 3), (2, 3))[:, :, ::2]
    np.testing.assert_allclose(found, np.einsum("nbyxcij,ijco->nbyxo", windows, kernel), atol=1e-5)


def test_slices_and_broadcasts_keep_the_batch_axis_apart():
    x = floats(3, 4, 5)
    found = run("StridedSlice", x, [2, 1], [0, 0], [1, 2], shrink_axis_mask=1, end_mask=2)
    np.testing.assert_array_equal(found, x[:, 2, 1::2])
    np.testing.assert_array_equal(run("Sub", x, floats(3, 5)), x - floats(3, 5)[:, None])


def test_a_reduction_that_is_no_argmax_is_folded():
    builder, reduction = Builder(), node("XlaVariadicReduceV2")
    reduction.attr["dimensions_to_reduce"].list.i.append(0)

    def add(builder, values):
        return [builder.apply(torch.add, *values)]

    inputs = builder.input((4, 2), torch.float32), constant(torch.tensor(10.0))
    [found] = builder.finish(variadic_reduce(builder, reduction, add, *inputs))(torch.ones(3, 4, 2))
    assert found.tolist() == [[14, 14]] * 3


@pytest.mark.parametrize("op", ["AddV2", "BitwiseXor", "BitwiseOr", "LeftShift", "RightShift"])
def test_arithmetic_on_keys_equals_torchs_and_wraps_at_32_bits(op):
    keys = np.array([[2**32 - 1, 5], [2**31 + 9, 2**30]])
    builder = Builder()
    result = OPS[op](builder, node(op), builder.key_input(), constant(torch.tensor([13, 3])))
    [found] = builder.finish([result])(torch.from_numpy(keys))
    assert found.tolist() == run(op, keys, [13, 3]).tolist()
    assert 0 <= found.min() <= found.max() < 2**32


def fused_and_plain(op, *inputs):
    builder = Builder()
    builder.key_input()
    values = [builder.input(tensor.shape[1:], tensor.dtype) for tensor in inputs]
    program = builder.finish([OPS[op](builder, node(op), *values)])
    arguments = [torch.zeros(len(inputs[0]), 2, dtype=torch.int64), *inputs]
    return FusedProgram(program, [x[:1] for x in arguments])(*arguments), program(*arguments)


def test_each_fused_operation_equals_torchs():
    x, y = (torch.from_numpy(floats(3, 2, *sides)).round(decimals=1) for sides in ([19], [1, 19]))
    y = y[:, :1, 0] + 0.0
    y[:, :, ::3] = x[:, :1, ::3]
    cases = {
        "Abs Exp Neg Sigmoid Square Tanh": [x],
        "Log": [x.abs() + 0.1],
        "AddV2 Sub Mul Maximum Minimum Equal NotEqual Less LessEqual Greater GreaterEqual": [x, y],
        "RealDiv": [x, y + 9],
        "LogicalAnd LogicalOr": [x > 0, y > 0],
        "LogicalNot": [x > 0],
        "SelectV2": [y > 0, x, -x],
    }
    for names, inputs in cases.items():
        for op in names.split():
            torch.testing.assert_close(*fused_and_plain(op, *inputs), msg=op)
    with pytest.raises(NotImplementedError, match="rsqrt"):
        fused_and_plain("Rsqrt", x)
