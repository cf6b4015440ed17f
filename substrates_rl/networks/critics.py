"""Twin critics on the core's features, for SAC and TD3."""

from collections.abc import Callable

import torch
from torch import nn

from encoders.stacked import Weights
from substrates_rl.networks.dense import Dense

Linear = Callable[[torch.Tensor, torch.Tensor, torch.Tensor], torch.Tensor]


class Critics(nn.Module):
    def __init__(self, features: int, actions: int) -> None:
        super().__init__()
        self.twins = Dense(features, actions + 1, gain=0.1, gates=2)
        self.temperature = nn.Parameter(torch.zeros(1))  # SAC's log(temperature / initial one).


def twin_values(weights: Weights, features: torch.Tensor, linear: Linear) -> torch.Tensor:
    """Maps features [agent, time, sequence, feature] to Q, [2, agent, time, sequence, action]."""
    layer = weights["critics.twins.weight"], weights["critics.twins.bias"]
    outputs = linear(features.flatten(1, 2), *layer).view(*features.shape[:3], 2, -1).movedim(3, 0)
    return duelling(outputs[..., -1], outputs[..., :-1])


def duelling(value: torch.Tensor, advantages: torch.Tensor) -> torch.Tensor:
    """Computes Q = V + A - mean(A), so that every step updates the values of all actions."""
    return value[..., None] + advantages - advantages.mean(-1, keepdim=True)
