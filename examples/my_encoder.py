"""A custom encoder.

substrates-rl train coins --encoder examples/my_encoder.py:TwoStrides --out runs/mine
substrates-rl evaluate runs/mine --trust examples/my_encoder.py
"""

import torch
from torch import nn

import substrates_rl as srl


class TwoStrides(srl.Encoder):
    def __init__(self, view: srl.View) -> None:
        super().__init__(view)
        self.layers = nn.Sequential(
            nn.Conv2d(view.channels, 16, view.sprite_size, stride=view.sprite_size),
            nn.ReLU(),
            nn.Conv2d(16, 32, 3, stride=2),
            nn.ReLU(),
            nn.Flatten(),
        )

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        return self.layers(frames)  # [batch, 3, height, width] in 0..1 -> [batch, features]
