import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from encoders.kernels.affine import affine, affine_reference
from encoders.kernels.matmul import multiply, multiply_panels, multiply_unpacked, panels_of
from encoders.kernels.patterns import PADDING, distinct_patterns, pattern_inputs
from encoders.kernels.row_sum import LANES, OUTSIDE, row_sum, row_sum_reference
from encoders.kernels.window_sum import (
    convolve_patterns,
    convolve_patterns_reference,
    row_bias,
    window_sum,
)
from encoders.kernels.windows import convolve_and_project, convolve_and_project_reference


def assert_same_with_gradients(fast, reference, tensors, *constants):
    results = []
    for function in (fast, reference):
        out = function(*tensors, *constants)
        results.append([out, *torch.autograd.grad(out.sin().sum(), tensors)])
    torch.testing.assert_close(*results, rtol=1e-4, atol=2e-4)


@given(st.integers(1, 3), st.integers(1, 70), st.integers(1, 300), st.integers(1, 150))
def test_affine_equals_its_reference(agents, rows, inputs, outputs):
    torch.manual_seed(0)
    shapes = [(agents, rows, inputs), (agents, inputs, outputs), (agents, outputs)]
    tensors = [(0.3 * torch.randn(shape)).requires_grad_() for shape in shapes]
    assert_same_with_gradients(affine, affine_reference, tensors)


@given(st.integers(1, 69))
def test_a_rows_result_does_not_depend_on_the_rows_beside_it(rows):
    torch.manual_seed(0)
    x, weight, bias = torch.randn(2, 70, 300), torch.randn(2, 300, 85), torch.randn(2, 85)
    some = affine(x[1:, -rows:], weight[1:], bias[1:])
    assert torch.equal(some, affine(x, weight, bias)[1:, -rows:])


@given(st.integers(1, 30), st.integers(1, 70), st.integers(1, 100), st.booleans())
def test_every_way_to_multiply_equals_numpy_and_the_others_to_the_bit(rows, inputs, outputs, bias):
    random = np.random.default_rng(0)
    shapes = (rows, inputs), (inputs, outputs), (1 if bias else rows, outputs)
    x, w, start = (random.standard_normal(shape, np.float32) for shape in shapes)
    plain, unpacked, packed = np.empty((3, rows, outputs), np.float32)
    multiply(x, w, start, plain)
    multiply_unpacked(x, w, start, unpacked)
    multiply_panels(x, panels_of(w), start, packed)
    np.testing.assert_allclose(plain, start + x @ w, atol=1e-4)
    np.testing.assert_array_equal([unpacked, packed], [plain, plain])


@given(st.integers(1, 3), st.integers(1, 9), st.integers(1, 3))
def test_the_sum_of_rows_equals_its_reference(agents, offsets, vectors):
    torch.manual_seed(0)
    shapes = [(agents, 7, offsets, vectors * LANES), (agents, vectors * LANES)]
    tensors = [(0.2 * torch.randn(shape)).requires_grad_() for shape in shapes]
    ids = torch.randint(6, (agents, 4, 12), dtype=torch.int32)  # The last pattern is unused.
    cells = torch.randint(OUTSIDE, 12, (10, offsets)).numpy()
    cells[0] = OUTSIDE  # A position that reads only padding gets the bias.
    assert_same_with_gradients(row_sum, row_sum_reference, tensors, ids, cells)


def test_the_sum_of_windows_from_a_finished_table_equals_the_reference():
    torch.manual_seed(0)
    cells, matrix, bias = torch.randn(3, 9, 16), torch.randn(3, 16, 512), torch.randn(3, 32)
    ids, agents = torch.randint(9, (5, 6, 7)), [2, 0, 0, 0, 0]
    maps = convolve_patterns_reference(cells[agents], matrix[agents], bias[agents], ids[:, None])
    table = affine_reference(cells, matrix, row_bias(bias)).numpy()
    corners, groups = np.array([(0, 0), (2, 1), (1, 3)]), np.array([(2, 0, 1), (0, 1, 5)])
    found = window_sum(table, ids.numpy().astype(np.uint16), corners, groups)
    expected = maps.view(5, 3, 4, 32)[:, corners[:, 0], corners[:, 1]].flatten(1)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@given(st.integers(4, 12), st.integers(4, 12))
def test_the_convolution_of_patterns_equals_its_reference(rows, columns):
    torch.manual_seed(0)
    shapes = [(2, 11, 16), (2, 16, 512), (2, 32)]
    tensors = [(0.2 * torch.randn(shape)).requires_grad_() for shape in shapes]
    ids = torch.randint(9, (2, 3, rows, columns), dtype=torch.int32)
    assert_same_with_gradients(convolve_patterns, convolve_patterns_reference, tensors, ids)


@given(st.sampled_from([0, 1]), st.sampled_from([1, 2, 50, 65_534]))
def test_patterns_are_the_distinct_neighbourhoods(radius, tiles):
    torch.manual_seed(0)
    ids = torch.randint(tiles, (2, 5, 6, 7), dtype=torch.int32)
    padded, side = torch.nn.functional.pad(ids, [radius] * 4, value=PADDING), 2 * radius + 1
    neighbourhoods = padded.unfold(2, side, 1).unfold(3, side, 1).flatten(4)
    patterns, members = distinct_patterns(ids, radius)
    for agent in range(2):
        assert torch.equal(members[agent][patterns[agent]], neighbourhoods[agent])
        assert patterns[agent].max() + 1 == len(neighbourhoods[agent].flatten(0, 2).unique(dim=0))
    inputs = torch.randn(tiles + 1, 3)
    assert torch.equal(pattern_inputs(members, inputs), inputs[members].flatten(2))


@pytest.mark.parametrize(("patterns", "step", "width"), [(2, 1, 64), (40, 1, 16), (3, 2, 48)])
def test_the_projection_of_distinct_windows_equals_its_reference(patterns, step, width):
    torch.manual_seed(0)
    ids = torch.randint(patterns, (2, 9, 7, 6), dtype=torch.int32).repeat(1, 3, 1, 1)
    corners = np.array([(y, x) for y in range(0, 4, step) for x in range(0, 3, step)])
    shapes = (patterns + 1, 16), (16, 512), (32,), (32 * len(corners), width), (width,)
    leaves = [(0.3 * torch.randn(2, *shape)).requires_grad_() for shape in shapes]
    functions = convolve_and_project, convolve_and_project_reference
    outputs = [function(*leaves[:3], ids, *leaves[3:], corners) for function in functions]
    torch.testing.assert_close(*outputs, rtol=1e-4, atol=1e-4)
    direction = torch.randn_like(outputs[0])
    gradients = (torch.autograd.grad(output, leaves, direction) for output in outputs)
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-3)
