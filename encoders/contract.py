"""The contract between an encoder and the rest of an agent."""

import dataclasses

import torch
from torch import nn


class EncoderError(ValueError):
    """An encoder does not fit its view, or breaks the contract."""


@dataclasses.dataclass(frozen=True)
class View:
    """The frames that an encoder will get: a grid of cells, each `sprite_size` pixels a side."""

    rows: int
    columns: int
    sprite_size: int
    channels: int = 3
    vocabulary: int = 0  # For LAYER, how many sprite ids there are; 0 for pixels.

    @property
    def shape(self) -> tuple[int, int, int]:
        """[channels, height, width] of one frame."""
        return self.channels, self.rows * self.sprite_size, self.columns * self.sprite_size

    def as_input(self, frames: torch.Tensor) -> torch.Tensor:
        """Observations [batch, height, width, channels], as `Encoder.forward` takes them."""
        frames = frames.permute(0, 3, 1, 2)
        return frames.long() if self.vocabulary else frames.float().mul_(1 / 255)


class Encoder(nn.Module):
    """Built as `Encoder(view)`; any `nn.Module` with these two signatures will do.

    Each agent gets weights of its own. The module always runs in `eval()` mode, because PPO must
    be able to recompute exactly what an agent did.
    """

    def __init__(self, view: View) -> None:
        super().__init__()
        self.view = view

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Maps float pixels in 0..1, [batch, *view.shape], to features [batch, any size]."""
        raise NotImplementedError


def feature_size(encoder: nn.Module, view: View) -> int:
    """Runs `encoder` once, which also checks it against the contract."""
    channels, height, width = view.shape
    frames = view.as_input(torch.zeros(2, height, width, channels, dtype=torch.uint8))
    name = type(encoder).__name__
    try:
        with torch.no_grad():
            features = encoder.eval()(frames)
    except Exception as error:
        raise EncoderError(
            f"encoder {name} failed on frames of shape {list(frames.shape)} "
            f"([batch, channels, height, width]): {type(error).__name__}: {error}"
        ) from error
    if not isinstance(features, torch.Tensor) or features.ndim != 2 or len(features) != 2:
        found = list(features.shape) if isinstance(features, torch.Tensor) else type(features)
        raise EncoderError(
            f"encoder {name} must return a tensor [batch, features], but gave {found} for a "
            "batch of 2; flatten its output."
        )
    if features.dtype != torch.float32:
        raise EncoderError(f"encoder {name} must return float32, not {features.dtype}.")
    return features.shape[1]
