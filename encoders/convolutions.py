"""The built-in encoders: a first layer that gives each cell 16 features, then conv 32 × 4×4."""

import functools
import itertools

import numpy as np
import torch
from torch import nn

from encoders.contract import EncoderError, View
from encoders.forms import BuiltIn, Form, Mode
from encoders.stacked import Weights

CELL_FEATURES = 16
OUTPUT_CHANNELS = 32
WINDOW = 4


class CellEncoder(BuiltIn):
    """An encoder whose features for a cell depend only on the tiles within `radius` of it.

    This allows a table lookup. `forward` is the reference definition. `describe` and `first_matrix`
    restate the first layer as a matrix product over tiles, for `encoders.lookup`.
    """

    radius = 0
    first: nn.Module

    def __init__(self, view: View) -> None:
        super().__init__(view)
        if min(view.rows, view.columns) < WINDOW:
            raise EncoderError(
                f"the built-in encoders need a view of at least {WINDOW}×{WINDOW} cells, not "
                f"{view.rows}×{view.columns}; use a custom encoder."
            )
        self.second = _convolution(CELL_FEATURES, OUTPUT_CHANNELS, WINDOW)

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Encodes a batch of frames.

        Args:
            frames: [batch, *view.shape], as `View.as_input` returns them.

        Returns:
            Features, [batch, (rows - 3) × (columns - 3) × 32].
        """
        maps = self.second(self.first(frames).relu()).relu()
        return self.kept(maps.permute(0, 2, 3, 1).flatten(1))

    def bind(self, weights: Weights, mode: Mode) -> Form:
        """Returns the fastest form that `mode` allows."""
        from encoders import lookup  # A script that only calls `forward` is spared numba.

        # Neighbourhoods are too many to keep: fetching a row would take as long as computing it.
        if mode is Mode.ACTING and not self.radius:
            return lookup.TileLookup(self, weights)
        if mode.has_kernels:
            return lookup.PatternLookup(self, weights, frozen=mode is Mode.ACTING)
        if mode is Mode.TORCH:
            return lookup.DenseLookup(self, weights)
        return super().bind(weights, mode)

    def starts(self, cells: int) -> list[int]:
        """Returns where the windows that are kept start, along a side of so many cells."""
        return list(range(cells - WINDOW + 1))

    @functools.cached_property
    def corners(self) -> np.ndarray:
        """The top left cell of each window that is kept, in the features' order: [window, 2]."""
        starts = self.starts(self.view.rows), self.starts(self.view.columns)
        return np.array(list(itertools.product(*starts)))

    def kept(self, features: torch.Tensor) -> torch.Tensor:
        """Selects those windows from all windows' features, [..., window × channel]."""
        if features.shape[-1] == len(self.corners) * OUTPUT_CHANNELS:
            return features
        across = self.view.columns - WINDOW + 1
        index = _on_device(tuple((self.corners @ (across, 1)).tolist()), features.device)
        return features.unflatten(-1, (-1, OUTPUT_CHANNELS)).index_select(-2, index).flatten(-2)

    def describe(self, tiles: torch.Tensor) -> torch.Tensor:
        """Converts tiles to the first layer's inputs.

        Args:
            tiles: [tile, sprite_size, sprite_size, channels].

        Returns:
            float32 inputs, [tile, input].
        """
        return tiles.flatten(1).float().mul_(1 / 255)

    def first_matrix(self, weights: Weights) -> torch.Tensor:
        """Reshapes the first layer's weights to one matrix for each agent.

        Args:
            weights: Each [agent, ...], named as in the module's `state_dict`.

        Returns:
            [agent, neighbour × input, 16], where the neighbours are the cells within `radius`.
        """
        return weights["first.weight"].permute(0, 3, 4, 2, 1).flatten(1, 3)


class Patch(CellEncoder):
    """A first layer whose kernel and stride equal the sprite size, for any sprite size."""

    def __init__(self, view: View) -> None:
        """Builds the encoder.

        Args:
            view: The layout of the input frames.

        Raises:
            EncoderError: If the view has fewer than 4 rows or 4 columns.
        """
        super().__init__(view)
        size = view.sprite_size
        self.first = _convolution(view.channels, CELL_FEATURES, size, stride=size)


class Conv8x8(Patch):
    """8×8, stride 8, VALID: the Melting Pot paper's first layer, for sprite size 8."""

    def __init__(self, view: View) -> None:
        """Builds the encoder.

        Args:
            view: The layout of the input frames.

        Raises:
            EncoderError: If the sprite size is not 8, or the view has fewer than 4 rows or columns.
        """
        _require_sprite_size("conv8x8", 8, view)
        super().__init__(view)


class Narrow(Patch):
    """As patch, but with windows two or three cells apart: a quarter of the features."""

    def starts(self, cells: int) -> list[int]:
        last = cells - WINDOW
        gaps = max(min(last, 1), last // 2)
        return [round(last * index / max(gaps, 1)) for index in range(gaps + 1)]


class Conv3x3(CellEncoder):
    """3×3, stride 1, SAME, for sprite size 1."""

    radius = 1

    def __init__(self, view: View) -> None:
        """Builds the encoder.

        Args:
            view: The layout of the input frames.

        Raises:
            EncoderError: If the sprite size is not 1, or the view has fewer than 4 rows or columns.
        """
        _require_sprite_size("conv3x3", 1, view)
        super().__init__(view)
        self.first = _convolution(view.channels, CELL_FEATURES, 3, padding=1)


class Layers(CellEncoder):
    """Embeds the sprite ids of LAYER, which is privileged, and sums them over a cell's layers."""

    reads = "TURNED_LAYER"
    embeddings = ("first.weight",)

    def __init__(self, view: View) -> None:
        """Builds the encoder.

        Args:
            view: The layout of LAYER's frames.

        Raises:
            EncoderError: If the view is of pixels, or has fewer than 4 rows or columns.
        """
        if not view.vocabulary:
            name = type(self).__name__.lower()
            raise EncoderError(f"encoder {name!r} reads ids, not pixels; for pixels use 'patch'.")
        super().__init__(view)
        self.first = _SumOfEmbeddings(view.vocabulary)

    def describe(self, tiles: torch.Tensor) -> torch.Tensor:
        """Counts the sprites in each of `tiles` [tile, 1, 1, layer]: [tile, sprite id]."""
        return count_ids(tiles.flatten(1), self.view.vocabulary)

    def first_matrix(self, weights: Weights) -> torch.Tensor:
        """Returns the embeddings in `weights`, [agent, sprite id, 16]."""
        return weights["first.weight"]


class Cells(Layers):
    """Embeds the labels of CELLS, and sums those of a cell's ground, object and player."""

    reads = "CELLS"


class _SumOfEmbeddings(nn.Module):
    def __init__(self, vocabulary: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(0.15 * torch.randn(vocabulary, CELL_FEATURES))
        self.bias = nn.Parameter(torch.zeros(CELL_FEATURES))

    def forward(self, ids: torch.Tensor) -> torch.Tensor:
        is_sprite = (ids > 0).unsqueeze(-1)  # 0 is an empty layer.
        cells = (nn.functional.embedding(ids, self.weight) * is_sprite).sum(1) + self.bias
        return cells.permute(0, 3, 1, 2)


def count_ids(ids: torch.Tensor, vocabulary: int) -> torch.Tensor:
    """Counts the ids in each cell: [..., layer] -> [..., id]. 0 is an empty layer."""
    counts = torch.zeros(*ids.shape[:-1], vocabulary, device=ids.device)
    return counts.scatter_add(-1, ids.long(), (ids > 0).float())


def default_encoder(sprite_size: int) -> str:
    return {8: "conv8x8", 1: "conv3x3"}.get(sprite_size, "patch")


@functools.cache
@torch.inference_mode(False)
def _on_device(values: tuple[int, ...], device: torch.device) -> torch.Tensor:
    return torch.tensor(values, device=device)


def _require_sprite_size(name: str, needed: int, view: View) -> None:
    if view.sprite_size != needed:
        raise EncoderError(
            f"encoder {name!r} is made for sprite size {needed}, not {view.sprite_size}. Use "
            f"--sprite-size {needed}, or --encoder {default_encoder(view.sprite_size)} at sprite "
            f"size {view.sprite_size}."
        )


def _convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1, padding: int = 0
) -> nn.Conv2d:
    layer = nn.Conv2d(inputs, outputs, kernel, stride, padding)
    nn.init.orthogonal_(layer.weight, nn.init.calculate_gain("relu"))
    assert layer.bias is not None
    nn.init.zeros_(layer.bias)
    return layer
