"""`x @ weight + bias` for a stack of agents."""

from typing import Any

import numpy as np
import torch

from encoders.kernels.matmul import multiply
from encoders.kernels.simd import kernel


def affine_reference(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """[agent, row, input] @ [agent, input, output] + [agent, output]."""
    return torch.baddbmm(bias[:, None], x, weight)


def affine(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    if torch.is_grad_enabled():
        return _Affine.apply(x, weight, bias)
    return product(x, weight, bias)


def product(x: torch.Tensor, w: torch.Tensor, bias: torch.Tensor | None = None) -> torch.Tensor:
    """As `affine`, outside autograd. `x` and `w` may have any strides."""
    agents, rows, inputs = x.shape
    if w.shape[:2] != (agents, inputs):
        raise ValueError(f"cannot multiply {list(x.shape)} by {list(w.shape)}")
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


@kernel("void(f4[:, :, :], f4[:, :, :], f4[:, :], f4[:, :, ::1])")
def _stacked_product(x: np.ndarray, w: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    for agent in range(len(x)):
        multiply(x[agent], w[agent], bias[agent : agent + 1], out[agent])
