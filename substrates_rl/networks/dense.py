"""A linear layer, with its weight as [input, output], the layout that the kernels read."""

import torch
from torch import nn


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int, gain: float = 1.0, gates: int = 1) -> None:
        """Initialises each of the `gates` blocks of `outputs` columns as an orthogonal matrix."""
        super().__init__()
        blocks = [nn.init.orthogonal_(torch.empty(outputs, inputs), gain) for _ in range(gates)]
        self.weight = nn.Parameter(torch.cat(blocks).T.contiguous())
        self.bias = nn.Parameter(torch.zeros(gates * outputs))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.addmm(self.bias, x, self.weight)
