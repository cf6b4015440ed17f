"""The contract between an encoder and the rest of an agent."""

import dataclasses

import torch
from torch import nn


class EncoderError(ValueError):
    """An encoder does not fit its view, or breaks the contract."""


@dataclasses.dataclass(frozen=True)
class View:
    """The layout of an encoder's input frames: a grid of square cells.

    Attributes:
        rows: The grid's height, in cells.
        columns: The grid's width, in cells.
        sprite_size: The side of one cell, in pixels.
        channels: 3 for RGB and CELLS; for LAYER, the number of layers.
        vocabulary: For CELLS and LAYER, the number of ids; 0 for pixels.
        own_cell: The viewer's row and column. None stands for the middle of the last row but one.
    """

    rows: int
    columns: int
    sprite_size: int
    channels: int = 3
    vocabulary: int = 0
    own_cell: tuple[int, int] | None = None

    @property
    def shape(self) -> tuple[int, int, int]:
        """The shape of one frame, [channels, height, width]."""
        return self.channels, self.rows * self.sprite_size, self.columns * self.sprite_size

    def as_input(self, frames: torch.Tensor) -> torch.Tensor:
        """Converts observations to the input of `Encoder.forward`.

        Args:
            frames: uint8 pixels or integer sprite ids, [batch, height, width, channels].

        Returns:
            [batch, channels, height, width]: float32 in 0..1 for pixels, or int64 sprite ids.
        """
        frames = frames.permute(0, 3, 1, 2)
        return frames.long() if self.vocabulary else frames.float().mul_(1 / 255)


class Encoder(nn.Module):
    """Base class for encoders, which map frames to features.

    An encoder is built as `Encoder(view, **options)`. Any `nn.Module` with the same constructor and
    `forward` also works. Each agent has its own weights. The module always runs in `eval()` mode,
    because PPO must recompute the action probabilities exactly.

    Args:
        view: The layout of the input frames. It is kept as `self.view`.
    """

    def __init__(self, view: View) -> None:
        super().__init__()
        self.view = view

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Encodes a batch of frames.

        Args:
            frames: [batch, *view.shape]: float32 pixels in 0..1, or int64 ids for CELLS and LAYER.

        Returns:
            float32 features, [batch, feature], of any width.
        """
        raise NotImplementedError


def feature_size(encoder: nn.Module, view: View) -> int:
    """Returns the encoder's output width. Runs it once, and checks it against the contract."""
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
