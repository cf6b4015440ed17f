"""`x @ weight + bias` for a stack of agents.

A BLAS picks its order of summation by the shapes, so a row's result would depend on how many
environments or agents share a worker. Here every sum runs in index order, and a run gives the same
bits with any number of workers. It is also faster on the few rows of acting and of recurrent steps.
"""

from typing import Any

import numpy as np
import torch

from encoders.kernels.simd import WIDE, inlined, item, kernel, load, multiply_add, store

_DEPTH = 64  # Rows of the weights that are walked at a time, so that they stay in the cache.


def affine_reference(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """[agent, row, input] @ [agent, input, output] + [agent, output]."""
    return torch.baddbmm(bias[:, None], x, weight)


def affine(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    if torch.is_grad_enabled():
        return _Affine.apply(x, weight, bias)
    return product(x, weight, bias)


def product(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `affine`, outside autograd. `x` may have any strides."""
    agents, rows, inputs = x.shape
    if w.shape[:2] != (agents, inputs):
        raise ValueError(f"cannot multiply {list(x.shape)} by {list(w.shape)}")
    if w.stride(2) != 1:
        w = w.contiguous()
    out = torch.empty(agents, rows, w.shape[2])
    start = np.zeros((agents, w.shape[2]), np.float32) if bias is None else array(bias)
    _stacked_product(array(x), array(w), start, out.numpy())
    return out


def array(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.detach() if tensor.requires_grad else tensor).numpy()


def column_sums(matrix: torch.Tensor) -> torch.Tensor:
    agents, rows, _ = matrix.shape
    return product(torch.ones(agents, 1, rows), matrix)[:, 0]


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> Any:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        x, weight = ctx.saved_tensors
        gradient = gradients[0].contiguous()
        for_x = product(gradient, weight.mT) if ctx.needs_input_grad[0] else None
        return for_x, product(x.mT, gradient), column_sums(gradient)


@inlined
def _block(x: Any, w: Any, out: Any, row: int, column: int, start: int, stop: int, n: int) -> None:
    """Adds inputs start..stop to 4 rows × n columns. Past the last row, it repeats that row."""
    last = len(x) - 1
    row1, row2, row3 = min(row + 1, last), min(row + 2, last), min(row + 3, last)
    x_row, x_step = x.strides[0] // 4, x.strides[1] // 4
    w_row, out_row = w.strides[0] // 4, out.strides[0] // 4
    sum0 = load(out, row * out_row + column, n)
    sum1 = load(out, row1 * out_row + column, n)
    sum2 = load(out, row2 * out_row + column, n)
    sum3 = load(out, row3 * out_row + column, n)
    for k in range(start, stop):
        weights = load(w, k * w_row + column, n)
        sum0 = multiply_add(item(x, row * x_row + k * x_step), weights, sum0)
        sum1 = multiply_add(item(x, row1 * x_row + k * x_step), weights, sum1)
        sum2 = multiply_add(item(x, row2 * x_row + k * x_step), weights, sum2)
        sum3 = multiply_add(item(x, row3 * x_row + k * x_step), weights, sum3)
    store(out, row * out_row + column, sum0)
    store(out, row1 * out_row + column, sum1)
    store(out, row2 * out_row + column, sum2)
    store(out, row3 * out_row + column, sum3)


@kernel("void(f4[:, :], f4[:, :], f4[:, :])")
def add_product(x: np.ndarray, w: np.ndarray, out: np.ndarray) -> None:
    """out += x @ w. The rows of `w` and `out` must be contiguous."""
    inputs, columns = w.shape
    wide, medium, narrow = columns // WIDE * WIDE, columns // 16 * 16, columns // 4 * 4
    for start in range(0, inputs, _DEPTH):
        stop = min(start + _DEPTH, inputs)
        for row in range(0, len(x), 4):
            for column in range(0, wide, WIDE):
                _block(x, w, out, row, column, start, stop, WIDE)
            for column in range(wide, medium, 16):
                _block(x, w, out, row, column, start, stop, 16)
            for column in range(medium, narrow, 4):
                _block(x, w, out, row, column, start, stop, 4)
            for column in range(narrow, columns):
                _block(x, w, out, row, column, start, stop, 1)


@kernel("void(f4[:, :, :], f4[:, :, :], f4[:, :], f4[:, :, ::1])")
def _stacked_product(x: np.ndarray, w: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for agent in range(len(x)):
        start = bias[agent].copy()
        for row in range(out.shape[1]):
            for column in range(len(start)):
                out[agent, row, column] = start[column]
        add_product(x[agent], w[agent], out[agent])
