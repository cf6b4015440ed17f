"""Both convolutions of a `CellEncoder` as an exact lookup.

A cell's first-layer features depend only on its pattern: its tile, or for conv3x3 the nine tiles
around it. The second convolution is linear in those features, so with

    table[pattern, offset] = relu(first(pattern)) @ second.weight[offset]

each output position is the sum of 16 rows of the table. Few patterns are distinct, which makes the
table far cheaper than the convolutions. The function and its gradients are the same.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from encoders.convolutions import WINDOW, CellEncoder
from encoders.forms import Form, GrowingTable
from encoders.kernels.affine import affine
from encoders.kernels.patterns import distinct_patterns, pattern_inputs
from encoders.kernels.window_sum import convolve_patterns, equal_groups, row_bias, window_sum
from encoders.kernels.windows import LANES, convolve_and_project
from encoders.stacked import TileFrames, Weights

_Layer = tuple[torch.Tensor, torch.Tensor]  # A matrix [agent, input, output], and its bias.


class PatternLookup(Form):
    """Makes a table of each agent's distinct patterns, in every call."""

    def __init__(self, encoder: CellEncoder, weights: Weights, frozen: bool) -> None:
        self._encoder, self._frozen = encoder, frozen
        self._first, self._second = _layers(encoder, weights)
        self._inputs = torch.empty(0)

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        cells, ids = self._cells(frames)
        return self._encoder.kept(convolve_patterns(cells, *self._second, ids))

    def projected(
        self, weight: torch.Tensor, bias: torch.Tensor
    ) -> Callable[[TileFrames], torch.Tensor] | None:
        if self._encoder.radius or weight.shape[2] % LANES:
            return None

        def project(frames: TileFrames) -> torch.Tensor:
            (cells, ids), corners = self._cells(frames), self._encoder.corners
            return convolve_and_project(cells, *self._second, ids, weight, bias, corners)

        return project

    def _cells(self, frames: TileFrames) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the first layer's features [agent, pattern, 16], and each cell's pattern."""
        if not self._frozen or len(frames.tiles) >= len(self._inputs):
            # The last row is the padding outside the frame.
            self._inputs = nn.functional.pad(self._encoder.describe(frames.tiles), (0, 0, 0, 1))
        ids, members = distinct_patterns(frames.ids, self._encoder.radius)
        return affine(pattern_inputs(members, self._inputs), *self._first).relu_(), ids


class TileLookup(Form):
    """Keeps one table of the dictionary's tiles, for acting. The encoder's radius must be 0."""

    takes_groups = True

    def __init__(self, encoder: CellEncoder, weights: Weights) -> None:
        self._encoder, self._table = encoder, GrowingTable()
        self._first, self._second = _layers(encoder, weights)
        self._corners, self._array = encoder.corners, np.empty((0, 0, 0), np.float32)

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        ids = np.ascontiguousarray(frames.ids.numpy(), np.uint16)
        features = self.act(ids, frames.tiles.numpy(), equal_groups(*ids.shape[:2]))
        return torch.from_numpy(features.reshape(*ids.shape[:2], -1))

    def act(self, ids: np.ndarray, tiles: np.ndarray, groups: np.ndarray) -> np.ndarray:
        if len(tiles) > self._table.known:
            self._array = self._table.covering(torch.from_numpy(tiles), self._rows).numpy()
        return window_sum(self._array, ids.reshape(-1, *ids.shape[2:]), self._corners, groups)

    def _rows(self, tiles: torch.Tensor) -> torch.Tensor:
        """Returns the tiles' rows of the table, [agent, tile, offset × channel]."""
        (matrix, bias), inputs = self._second, self._encoder.describe(tiles)
        cells = affine(inputs.expand(len(bias), -1, -1), *self._first).relu_()
        return affine(cells, matrix, row_bias(bias))


class DenseLookup(Form):
    """Computes the same features with dense torch products, which suit a GPU."""

    def __init__(self, encoder: CellEncoder, weights: Weights) -> None:
        self._encoder, self._weights = encoder, weights

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        encoder, weights, ids = self._encoder, self._weights, frames.ids.long()
        agents, inputs = len(ids), encoder.describe(frames.tiles)
        first, bias = encoder.first_matrix(weights), weights["first.bias"][:, None]
        if radius := encoder.radius:
            padded = nn.functional.pad(inputs[ids], (0, 0, *[radius] * 4))
            cells = torch.baddbmm(bias, _windows(padded, 2 * radius + 1), first).relu()
        else:
            table = torch.baddbmm(bias, inputs.expand(agents, -1, -1), first).relu()
            starts = len(inputs) * torch.arange(agents, device=ids.device).view(-1, 1, 1, 1)
            cells = nn.functional.embedding(ids + starts, table.flatten(0, 1))
        windows = _windows(cells.view(*ids.shape, -1), WINDOW)
        second = weights["second.weight"].permute(0, 3, 4, 2, 1).flatten(1, 3)
        maps = torch.baddbmm(weights["second.bias"][:, None], windows, second).relu()
        return encoder.kept(maps.view(*ids.shape[:2], -1))


def _windows(maps: torch.Tensor, size: int) -> torch.Tensor:
    """[agent, batch, rows, columns, channels] -> [agent, window, size × size × channels]."""
    windows = maps.unfold(2, size, 1).unfold(3, size, 1).permute(0, 1, 2, 3, 5, 6, 4)
    return windows.flatten(4).flatten(1, 3)


def _layers(encoder: CellEncoder, weights: Weights) -> tuple[_Layer, _Layer]:
    first = encoder.first_matrix(weights).contiguous()
    second = weights["second.weight"].permute(0, 2, 3, 4, 1).flatten(2).contiguous()
    return (first, weights["first.bias"]), (second, weights["second.bias"])
