"""Lends a module one agent's weights for the length of a call."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from encoders.stacked import Weights


class _Caller(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, function: Callable[..., Any], *args: Any) -> Any:
        return function(self.module, *args)


def call_with(module: nn.Module, weights: Weights, function: Callable[..., Any], *args: Any) -> Any:
    """`function(module, *args)`, where torch's own `functional_call` could only call `forward`."""
    named = {f"module.{name}": weight for name, weight in weights.items()}
    return torch.func.functional_call(_Caller(module), named, (function, *args))
