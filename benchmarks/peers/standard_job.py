"""The standard job's environment and network, for the peers that train on it."""

from typing import Any

import gymnasium
import numpy as np
import torch
from torch import nn

from benchmarks.peers.stock import import_stock

SUBSTRATE = "prisoners_dilemma_in_the_matrix__arena"
PLAYERS, ACTIONS, ENVS, STEPS = 8, 8, 8, 128
_VECTOR_KEYS = ("COLLECTIVE_REWARD", "INVENTORY", "READY_TO_SHOOT")
_VECTOR_SIZE = 4 + ACTIONS  # With the previous action.
FEATURES = 64 + _VECTOR_SIZE
ACTION_SPACE: Any = gymnasium.spaces.Discrete(ACTIONS)
OBSERVATION_SPACE = gymnasium.spaces.Dict(
    {
        "obs": gymnasium.spaces.Box(0, 255, (88, 88, 3), np.uint8),
        "vector": gymnasium.spaces.Box(-np.inf, np.inf, (_VECTOR_SIZE,), np.float32),
    }
)
Observations = list[dict[str, np.ndarray]]


class Arena:
    """Stock Melting Pot. An episode that ends is followed by the next at once."""

    def __init__(self, content: str) -> None:
        self._env = import_stock(content, "substrate").build(SUBSTRATE, roles=["default"] * PLAYERS)

    def reset(self) -> Observations:
        return _observations(self._env.reset(), np.zeros((PLAYERS, ACTIONS)))

    def step(self, actions: Any) -> tuple[Observations, list[float], bool]:
        chosen = [int(action) for action in actions]
        timestep = self._env.step(chosen)
        seen = self.reset() if timestep.last() else _observations(timestep, np.eye(ACTIONS)[chosen])
        return seen, [float(reward) for reward in timestep.reward], timestep.last()


class Torso(nn.Module):
    """The paper's network up to its LSTM. Frames stay channels-last, which is the faster layout."""

    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Conv2d(3, 16, 8, 8), nn.ReLU(), nn.Conv2d(16, 32, 4), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(2048, 64), nn.ReLU(), nn.Linear(64, 64), nn.ReLU()),
        )

    def forward(self, pixels: torch.Tensor, vector: torch.Tensor) -> torch.Tensor:
        return torch.cat([self.layers(pixels.permute(0, 3, 1, 2)), vector], 1)


def _observations(timestep: Any, previous_actions: np.ndarray) -> Observations:
    return [
        {
            "obs": seen["RGB"],
            "vector": np.hstack([*(seen[key] for key in _VECTOR_KEYS), previous], dtype=np.float32),
        }
        for seen, previous in zip(timestep.observation, previous_actions, strict=True)
    ]
