"""Both convolutions of a `CellEncoder` as an exact lookup.

A cell's first-layer features depend only on its pattern: its tile, or for conv3x3 the nine tiles
around it. The second convolution is linear in those features, so with

    table[pattern, offset] = relu(first(pattern)) @ second.weight[offset]

each output position is the sum of 16 rows of the table. Few patterns are distinct, which makes the
table far cheaper than the convolutions. The function and its gradients are the same.
"""

import numpy as np
import torch
from torch import nn

from encoders.convolutions import WINDOW, CellEncoder
from encoders.kernels.affine import affine
from encoders.kernels.patterns import distinct_patterns, pattern_inputs
from encoders.kernels.window_sum import ROW, convolve_patterns, row_bias, window_sum
from encoders.kernels.windows import convolve_and_project
from encoders.stacked import TileFrames, Weights, with_rows


def look_up(encoder: CellEncoder, weights: Weights, frames: TileFrames) -> torch.Tensor:
    """Computes features [agent, batch, feature] from a table of each agent's distinct patterns."""
    return encoder.kept(
        _Layers(encoder, weights).look_up(frames.ids, _inputs(encoder, frames.tiles))
    )


def look_up_and_project(
    encoder: CellEncoder,
    weights: Weights,
    frames: TileFrames,
    weight: torch.Tensor,
    bias: torch.Tensor,
) -> torch.Tensor:
    """Computes `look_up(...) @ weight + bias`, for an encoder whose cells read one tile each."""
    layers = _Layers(encoder, weights)
    cells, ids = layers.cells(frames.ids, _inputs(encoder, frames.tiles))
    return convolve_and_project(
        cells, layers.second, layers.bias, ids, weight, bias, np.array(encoder.corners)
    )


class FrozenLookup:
    """A lookup for acting, which caches its tables between calls.

    It is valid while the weights do not change and the tile dictionary only grows.
    """

    def __init__(self, encoder: CellEncoder, weights: Weights) -> None:
        self._encoder = encoder
        self._layers = _Layers(encoder, weights)
        self._table = torch.empty(len(weights["second.bias"]), 0, ROW)
        self._inputs = torch.empty(0)
        self._known = 0

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        if not self._encoder.radius:
            return self._encoder.kept(window_sum(self.table(frames.tiles), frames.ids.int()))
        # Too many neighbourhoods to cache: fetching a row would take as long as computing it.
        if len(frames.tiles) > self._known:
            self._inputs, self._known = _inputs(self._encoder, frames.tiles), len(frames.tiles)
        return self._layers.look_up(frames.ids, self._inputs)

    def table(self, tiles: torch.Tensor) -> torch.Tensor:
        """Returns [agent, tile, offset × channel]. The encoder must have a radius of 0."""
        if len(tiles) > self._known:
            inputs = self._encoder.describe(tiles[self._known :])
            rows = self._layers.table(inputs.expand(len(self._table), -1, -1))
            self._table, self._known = with_rows(self._table, self._known, rows), len(tiles)
        return self._table


def convolve_tiles(encoder: CellEncoder, weights: Weights, frames: TileFrames) -> torch.Tensor:
    """Computes the same features as `look_up` with dense torch products, which suit a GPU."""
    agents, batch, rows, columns = frames.ids.shape
    inputs = encoder.describe(frames.tiles)
    first, bias = encoder.first_matrix(weights), weights["first.bias"][:, None]
    ids = frames.ids.long()
    if radius := encoder.radius:
        padded = nn.functional.pad(inputs[ids], (0, 0, *[radius] * 4))
        cells = torch.baddbmm(bias, _windows(padded, 2 * radius + 1), first).relu()
    else:
        table = torch.baddbmm(bias, inputs.expand(agents, -1, -1), first).relu()
        starts = len(inputs) * torch.arange(agents, device=ids.device).view(-1, 1, 1, 1)
        cells = nn.functional.embedding(ids + starts, table.flatten(0, 1))
    windows = _windows(cells.view(agents, batch, rows, columns, -1), WINDOW)
    second = weights["second.weight"].permute(0, 3, 4, 2, 1).flatten(1, 3)
    maps = torch.baddbmm(weights["second.bias"][:, None], windows, second).relu()
    return encoder.kept(maps.view(agents, batch, -1))


def _windows(maps: torch.Tensor, size: int) -> torch.Tensor:
    """[agent, batch, rows, columns, channels] -> [agent, window, size × size × channels]."""
    windows = maps.unfold(2, size, 1).unfold(3, size, 1).permute(0, 1, 2, 3, 5, 6, 4)
    return windows.flatten(4).flatten(1, 3)


def _inputs(encoder: CellEncoder, tiles: torch.Tensor) -> torch.Tensor:
    """Returns the first layer's inputs, [tile + 1, input]. The last row is the zero padding."""
    return nn.functional.pad(encoder.describe(tiles), (0, 0, 0, 1))


class _Layers:
    """Both layers' weights, as matrices."""

    def __init__(self, encoder: CellEncoder, weights: Weights) -> None:
        self._radius = encoder.radius
        self._first = encoder.first_matrix(weights).contiguous(), weights["first.bias"]
        self.second = weights["second.weight"].permute(0, 2, 3, 4, 1).flatten(2).contiguous()
        self.bias = weights["second.bias"]

    def look_up(self, tile_ids: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
        cells, ids = self.cells(tile_ids, inputs)
        return convolve_patterns(cells, self.second, self.bias, ids)

    def cells(
        self, tile_ids: torch.Tensor, inputs: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the first layer's features [agent, pattern, 16], and each cell's pattern."""
        ids, members = distinct_patterns(tile_ids, self._radius)
        return affine(pattern_inputs(members, inputs), *self._first).relu_(), ids

    def table(self, patterns: torch.Tensor) -> torch.Tensor:
        """[agent, pattern, input] -> [agent, pattern, offset × channel]."""
        return affine(affine(patterns, *self._first).relu_(), self.second, row_bias(self.bias))
