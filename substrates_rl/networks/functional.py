"""Stateless helpers for tensors and modules."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from encoders.stacked import Weights

NORM_EPSILON = 1e-5  # Added to the variance in layer normalisation.


class _Caller(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.module, *args)


def call_with(module: nn.Module, weights: Weights, function: Callable[..., Any], *args: Any) -> Any:
    """Calls `function(module, *args)` with `weights` in place of the module's own.

    `torch.func.functional_call` alone can only call `forward`.
    """
    named = {f"module.{name}": weight for name, weight in weights.items()}
    return torch.func.functional_call(_Caller(module), named, (function, *args))


def symlog(x: torch.Tensor) -> torch.Tensor:
    """Computes sign(x) log(1 + |x|), which compresses inputs that have no fixed range."""
    return x.abs().log1p_().copysign_(x)


def taken(values: torch.Tensor, action: torch.Tensor) -> torch.Tensor:
    """Selects from `values` [..., action] the entries [...] of the actions that were taken."""
    return values.gather(-1, action[..., None].expand(*values.shape[:-1], 1))[..., 0]


def entropy_of(log_probs: torch.Tensor) -> torch.Tensor:
    """Computes the entropy [...] of log-probabilities [..., action]."""
    return -(log_probs.exp() * log_probs).sum(-1)
