"""The weights and the frames of a stack of agents."""

from collections.abc import Mapping
from typing import NamedTuple

import torch

Weights = Mapping[str, torch.Tensor]  # Each [agent, ...], named as in the module's state_dict.


class TileFrames(NamedTuple):
    """Frames as indices into a dictionary of tiles."""

    ids: torch.Tensor  # [agent, batch, rows, columns], uint16 or int32
    tiles: torch.Tensor  # [tile, sprite_size, sprite_size, channels]

    def pixels(self, agent: int) -> torch.Tensor:
        """Reconstructs one agent's frames, [batch, height, width, channels]."""
        batch, rows, columns = self.ids.shape[1:]
        _, size, _, channels = self.tiles.shape
        lines = torch.arange(size, dtype=torch.int32, device=self.ids.device)[:, None]
        index = self.ids[agent].int()[:, :, None] * size + lines  # [batch, rows, size, columns]
        pixels = self.tiles.reshape(-1, size * channels).index_select(0, index.flatten())
        return pixels.view(batch, rows * size, columns * size, channels)


def split_agents(weights: Weights) -> list[dict[str, torch.Tensor]]:
    rows = zip(*(tensor.unbind() for tensor in weights.values()), strict=True)
    return [dict(zip(weights, row, strict=True)) for row in rows]


def under(weights: Weights, module: str) -> dict[str, torch.Tensor]:
    prefix = f"{module}."
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


def with_rows(table: torch.Tensor, used: int, rows: torch.Tensor) -> torch.Tensor:
    """Puts `rows` after the `used` rows of `table` [agent, row, width], which may grow."""
    agents, count, width = rows.shape
    if not used or used + count > table.shape[1]:
        table, old = torch.empty(agents, 2 * (used + count), width), table
        if used:
            table[:, :used] = old[:, :used]
    table[:, used : used + count] = rows
    return table
