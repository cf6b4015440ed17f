"""Numbers the distinct neighbourhoods of tiles in a batch, in order of first appearance.

That order does not depend on how a dictionary happened to number its tiles, so neither does any
sum over patterns.
"""

import numpy as np
import torch

from encoders.kernels.simd import kernel

PADDING = -1


def distinct_patterns(ids: torch.Tensor, radius: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Takes tile ids [agent, batch, rows, columns], below 65,535, and a radius of 0 or 1.

    Returns each cell's pattern, in the same shape, and each pattern's tiles as [agent, pattern,
    neighbour]. PADDING stands for cells outside the frame, and fills up agents with fewer patterns.
    """
    tile_ids = np.ascontiguousarray(ids.numpy(), np.int32)
    patterns = np.empty_like(tile_ids)
    members = np.empty((len(ids), tile_ids[0].size, (2 * radius + 1) ** 2), np.int32)
    counts = (_number_neighbourhoods if radius else _number_tiles)(tile_ids, patterns, members)
    members = members[:, : counts.max()]
    members[np.arange(members.shape[1]) >= counts[:, None]] = PADDING
    return torch.from_numpy(patterns), torch.from_numpy(members)


def pattern_inputs(members: torch.Tensor, inputs: torch.Tensor) -> torch.Tensor:
    """`inputs[members].flatten(2)`, which torch is slow at when rows are short."""
    return torch.from_numpy(_join_rows(members.numpy(), inputs.numpy()))


@kernel("f4[:, :, ::1](i4[:, :, :], f4[:, ::1])")
def _join_rows(members: np.ndarray, inputs: np.ndarray) -> np.ndarray:
    (agents, patterns, neighbours), width = members.shape, inputs.shape[1]
    joined = np.empty((agents, patterns, neighbours * width), np.float32)
    for agent, pattern, neighbour in np.ndindex(members.shape):
        tile = members[agent, pattern, neighbour]
        for i in range(width):
            joined[agent, pattern, neighbour * width + i] = inputs[tile, i]
    return joined


@kernel("i8[::1](i4[:, :, :, ::1], i4[:, :, :, ::1], i4[:, :, ::1])")
def _number_tiles(ids: np.ndarray, patterns: np.ndarray, members: np.ndarray) -> np.ndarray:
    counts = np.zeros(len(ids), np.int64)
    for agent in range(len(ids)):
        tiles, numbers = ids[agent].ravel(), patterns[agent].ravel()
        number_of = np.full(tiles.max() + 1, -1, np.int32)
        for cell, tile in enumerate(tiles):
            if number_of[tile] < 0:
                number_of[tile] = counts[agent]
                members[agent, counts[agent], 0] = tile
                counts[agent] += 1
            numbers[cell] = number_of[tile]
    return counts


@kernel("i8[::1](i4[:, :, :, ::1], i4[:, :, :, ::1], i4[:, :, ::1])")
def _number_neighbourhoods(
    ids: np.ndarray, patterns: np.ndarray, members: np.ndarray
) -> np.ndarray:
    agents, batch, rows, columns = ids.shape
    counts = np.zeros(agents, np.int64)
    mask = 2 ** int(np.log2(members.shape[1]) + 2) - 1  # At most half of the slots fill.
    keys = np.empty((members.shape[1], 3), np.int64)
    # Three tiles side by side, 16 bits each; 0 is outside the frame.
    triples = np.zeros((rows + 2, columns), np.int64)
    for agent in range(agents):
        slots = np.full(mask + 1, -1, np.int32)
        for frame in range(batch):
            for y in range(rows):
                triple = np.int64(ids[agent, frame, y, 0] + 1)
                for x in range(columns):
                    right = ids[agent, frame, y, x + 1] + 1 if x + 1 < columns else 0
                    triple = (triple << 16 | right) & 0xFFFF_FFFF_FFFF
                    triples[y + 1, x] = triple
            for y in range(rows):
                for x in range(columns):
                    top, middle, bottom = triples[y, x], triples[y + 1, x], triples[y + 2, x]
                    mixed = top * 0x2545F4914F6CDD1D + middle * 0x5851F42D4C957F2D + bottom
                    slot = ((mixed ^ mixed >> 29) * 0x14057B7EF767814F >> 32) & mask
                    n = slots[slot]
                    while n >= 0 and (keys[n, 0], keys[n, 1], keys[n, 2]) != (top, middle, bottom):
                        slot = (slot + 1) & mask
                        n = slots[slot]
                    if n < 0:
                        n = slots[slot] = counts[agent]
                        counts[agent] += 1
                        keys[n, 0], keys[n, 1], keys[n, 2] = top, middle, bottom
                        for i in range(9):
                            members[agent, n, i] = (keys[n, i // 3] >> 32 - i % 3 * 16 & 0xFFFF) - 1
                    patterns[agent, frame, y, x] = n
    return counts
