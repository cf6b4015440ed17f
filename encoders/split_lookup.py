"""Runs a user's encoder with a table lookup in place of its first one or two convolutions.

`encoders.splitting` finds the layers, and `encoders.lookup` explains the table.
"""

import functools
from collections.abc import Sequence

import numpy as np
import torch
from torch import nn

from encoders.contract import View
from encoders.forms import Form, GrowingTable, Plain
from encoders.kernels.affine import affine
from encoders.kernels.patterns import PADDING, distinct_patterns
from encoders.kernels.row_sum import LANES, OUTSIDE, row_sum
from encoders.splitting import Split, split
from encoders.stacked import TileFrames, Weights, split_agents

_TILES_AT_ONCE = 128


@torch.no_grad()
def checked_split(encoder: nn.Module, view: View) -> Split | None:
    """Splits an encoder, if the parts give its features on random frames and random weights."""
    if (parts := split(encoder, view)) is None:
        return None
    generator, size = torch.Generator().manual_seed(0), view.sprite_size
    frames = TileFrames(
        torch.randint(9, (2, 3, view.rows, view.columns), generator=generator).int(),
        torch.randint(256, (9, size, size, view.channels), generator=generator).byte(),
    )
    weights = {
        name: weight + 0.01 * torch.rand(2, *weight.shape, generator=generator)
        for name, weight in encoder.named_parameters()
    }
    expected = Plain(encoder, view, weights)(frames)
    try:
        found = SplitLookup(parts, view, weights, frozen=False)(frames)
    except Exception:  # The rest of the user's code may not suit its traced form.
        return None
    tolerance = 1e-4 * float(expected.abs().max())
    agrees = found.shape == expected.shape and torch.allclose(found, expected, 0, tolerance)
    return parts if agrees else None


class SplitLookup(Form):
    """With `frozen`, the table is kept between calls."""

    def __init__(self, parts: Split, view: View, weights: Weights, frozen: bool) -> None:
        self._parts, self._view = parts, view
        self._cell_weights, self._rest_weights = (
            split_agents({name: w for name, w in weights.items() if name in names})
            for names in (parts.cells.state_dict(), parts.rest.state_dict())
        )
        self._cell_weights = self._cell_weights or [{}] * len(next(iter(weights.values())))
        self._kept = GrowingTable() if frozen else None
        if parts.window:
            name, layer = parts.window
            self._spare = -layer.out_channels % LANES
            weight = weights[f"{name}.weight"].permute(0, 2, 3, 4, 1)
            self._matrix = nn.functional.pad(weight, (0, self._spare)).flatten(2).contiguous()
            bias = weights.get(f"{name}.bias", torch.zeros(len(weight), layer.out_channels))
            self._bias = nn.functional.pad(bias, (0, self._spare))

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        agents = len(frames.ids)
        if self._kept:
            ids = frames.ids.int().contiguous()
            table = self._kept.covering(frames.tiles, self._new_rows)
        else:
            ids, members = distinct_patterns(frames.ids, 0)
            table = self._rows([[frames.tiles[used[used != PADDING]]] for used in members])
        if self._parts.window:
            layer = self._parts.window[1]
            cells = _cells(
                *ids.shape[2:], layer.kernel_size, layer.stride, layer.padding, layer.dilation
            )
            rows = table.unflatten(2, (cells.shape[2], -1))
            maps = row_sum(rows, self._bias, ids.flatten(2), cells.reshape(-1, cells.shape[2]))
            maps = maps.unflatten(2, cells.shape[:2])
            maps = maps[..., : layer.out_channels] if self._spare else maps
        else:
            starts = table.shape[1] * torch.arange(agents).view(-1, 1, 1, 1)
            maps = nn.functional.embedding(ids + starts, table.flatten(0, 1))
        return self._finish(maps.permute(0, 1, 4, 2, 3))

    def _finish(self, maps: torch.Tensor) -> torch.Tensor:
        # The copies are in the order that pixels would give, and the rest may change them in place.
        def inputs(batch: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            copy = batch.clone(memory_format=torch.contiguous_format)
            return copy, torch.empty(()).expand(len(batch), *self._view.shape)

        rest = self._parts.rest
        if not self._rest_weights:
            return rest(*inputs(maps.flatten(0, 1))).unflatten(0, maps.shape[:2])
        pairs = zip(self._rest_weights, maps, strict=True)
        return torch.stack([torch.func.functional_call(rest, w, inputs(x)) for w, x in pairs])

    def _rows(self, batches: Sequence[Sequence[torch.Tensor]]) -> torch.Tensor:
        """Maps each agent's batches of tiles to its rows of the table, [agent, tile, width].

        torch rounds by a batch's size, so that must not depend on what else a worker holds.
        """
        call = functools.partial(torch.func.functional_call, self._parts.cells)
        by_agent = [
            torch.cat([call(weights, self._view.as_input(batch)).flatten(1) for batch in tiles])
            for weights, tiles in zip(self._cell_weights, batches, strict=True)
        ]
        cells = nn.utils.rnn.pad_sequence(by_agent, batch_first=True)
        if not self._parts.window:
            return cells
        return affine(cells, self._matrix, torch.zeros(len(cells), self._matrix.shape[2]))

    def _new_rows(self, tiles: torch.Tensor) -> torch.Tensor:
        blanks = tiles.new_zeros(-len(tiles) % _TILES_AT_ONCE, *tiles.shape[1:])
        batches = torch.cat([tiles, blanks]).split(_TILES_AT_ONCE)
        return self._rows([batches] * len(self._cell_weights))[:, : len(tiles)]


@functools.cache
def _cells(rows: int, columns: int, *geometry: tuple[int, ...]) -> np.ndarray:
    """Returns the cell that a convolution reads for each [output row, output column, offset]."""
    sides = []
    for side, kernel, stride, padding, dilation in zip((rows, columns), *geometry, strict=True):
        starts = np.arange(-padding, side + padding - dilation * (kernel - 1), stride)
        sides.append(starts[:, None] + dilation * np.arange(kernel))
    y, x = sides[0][:, None, :, None], sides[1][None, :, None, :]
    cells = np.where((y >= 0) & (y < rows) & (x >= 0) & (x < columns), y * columns + x, OUTSIDE)
    return cells.reshape(*cells.shape[:2], -1)
