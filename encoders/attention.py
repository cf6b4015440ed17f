"""An encoder that finds the cells of interest by attention, and says which way they lie."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from encoders.contract import EncoderError, View
from encoders.convolutions import count_ids
from encoders.forms import BuiltIn, Form, Mode
from encoders.stacked import Weights

CHANNELS, HEADS, DIRECTIONS = 32, 16, 8
_CONTEXT = 64
_NEAR = 2  # The features of cells within so many steps are passed on as they are.
QUERY_GAIN = 4.0


class Geometry(NamedTuple):
    columns: int
    own_cell: int  # The agent's, counted row by row.
    distances: np.ndarray  # From it, [cell].
    directions: np.ndarray  # What a head gives for each cell, [cell, DIRECTIONS].
    near: np.ndarray  # The cells whose features are outputs.


class Attention(BuiltIn):
    """Attends to the cells of CELLS, with queries that depend on the agent's own cell.

    A cell's features come from its labels and its four neighbours'. Each of 16 heads scores every
    cell, less a learned multiple of its distance, and gives the direction of the cells that win.
    So "go to the nearest X" is learned once, and not once for every place in the view. Distances
    and directions are from `view.own_cell`.
    """

    reads = "CELLS"
    embeddings = ("labels",)

    def __init__(self, view: View) -> None:
        """Builds the encoder.

        Args:
            view: The layout of the input frames.

        Raises:
            EncoderError: If the view is of pixels.
        """
        if not view.vocabulary:
            raise EncoderError("encoder 'attention' reads ids, not pixels; for pixels use 'patch'.")
        super().__init__(view)
        # A label's features in its own cell, and then those that it gives the cell's neighbours.
        spread = 0.1 * torch.tensor([1.0, 0.5]).repeat_interleave(CHANNELS)
        self.labels = nn.Parameter(spread * torch.randn(view.vocabulary, 2 * CHANNELS))
        self.context = nn.Linear(2 * view.vocabulary, _CONTEXT)
        self.queries = nn.Linear(_CONTEXT, (1 + HEADS) * CHANNELS)  # A shift of all cells is first.
        self.slopes = nn.Parameter(torch.full([HEADS], 0.5))

    def forward(self, frames: torch.Tensor) -> torch.Tensor:
        """Encodes a batch of frames. This is the reference definition.

        Args:
            frames: int64 ids, [batch, *view.shape].

        Returns:
            [batch, feature]: the heads' directions, the near cells' features, and the context.
        """
        geometry = geometry_of(self.view)
        adjacent, distances, directions, near = _on_device(self.view, frames.device)
        counts = count_ids(frames.flatten(2).mT, self.view.vocabulary)  # [batch, cell, label]
        summary = torch.cat([2 * counts[:, geometry.own_cell], counts.sum(1).log1p() / 2], 1)
        context = self.context(summary).relu()
        shift, queries = self.queries(context).tensor_split([CHANNELS], 1)
        inside, given = (counts @ self.labels).chunk(2, -1)
        cells = (inside + adjacent @ given + shift[:, None]).relu()
        queries = QUERY_GAIN * queries.unflatten(1, (HEADS, CHANNELS))
        shares = (cells @ queries.mT - distances[:, None] * self.slopes).softmax(1)
        return torch.cat(
            [(directions.T @ shares).flatten(1), cells[:, near].flatten(1), context], 1
        )

    def bind(self, weights: Weights, mode: Mode) -> Form:
        """Returns the fastest form that `mode` allows."""
        if not mode.has_kernels:
            return super().bind(weights, mode)
        from encoders.fast_attention import FastAttention  # Only its users wait for it to compile.

        return FastAttention(self.view, weights, frozen=mode is Mode.ACTING)


@functools.cache
def geometry_of(view: View) -> Geometry:
    rows, columns = np.indices((view.rows, view.columns)).reshape(2, -1)
    own_row, own_column = view.own_cell or (max(view.rows - 2, 0), view.columns // 2)
    ahead, right = own_row - rows, columns - own_column
    steps = abs(ahead) + abs(right)
    sides = ahead > 0, ahead < 0, right > 0, right < 0, abs(ahead) > abs(right)
    directions = 2 * np.stack([*sides, steps == 0, steps == 1, 1 / (1 + steps)], 1)
    near = np.flatnonzero(steps <= _NEAR)
    arrays = steps.astype(np.float32), directions.astype(np.float32), near
    return Geometry(view.columns, int(steps.argmin()), *arrays)


@functools.cache
@torch.inference_mode(False)
def _on_device(view: View, device: torch.device) -> list[torch.Tensor]:
    """Returns which cells are adjacent, [cell, cell], and then the geometry's arrays."""
    places = np.indices((view.rows, view.columns)).reshape(2, -1, 1)
    adjacent = (abs(places - places.swapaxes(1, 2)).sum(0) == 1).astype(np.float32)
    return [torch.tensor(part, device=device) for part in (adjacent, *geometry_of(view)[2:])]
