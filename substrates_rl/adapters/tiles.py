"""A dictionary of the sprite-sized tiles seen, so that a frame is a grid of small integers.

It is built from the observation's own bytes, so it is lossless and holds nothing privileged.
"""

import numba
import numpy as np

from substrates_rl.adapters.caching import cached_njit
from substrates_rl.errors import RunError

CAPACITY = 2**16 - 2  # Ids are uint16.
_SLOTS = 2**17


class TileDictionary:
    def __init__(self, size: int, channels: int, dtype: np.dtype, slots: int = _SLOTS) -> None:
        """`slots` is the size of the hash table, a power of two."""
        self._tiles = np.empty((min(CAPACITY, slots - 1), size, size, channels), dtype)
        line_bytes = size * channels * self._tiles.itemsize
        self._word = next(np.dtype(f"u{n}") for n in (8, 4, 2, 1) if line_bytes % n == 0)
        self._words = self._tiles.reshape(len(self._tiles), size, -1).view(self._word)
        self._slots = np.full(slots, -1, np.int32)
        self._count = 0

    @property
    def tiles(self) -> np.ndarray:
        """[tile, size, size, channels], in order of first appearance."""
        return self._tiles[: self._count]

    def clear(self) -> None:
        self._slots.fill(-1)
        self._count = 0

    def encode(self, frame: np.ndarray, ids: np.ndarray) -> None:
        """Fills `ids` [rows, columns] from a contiguous `frame` [height, width, channels]."""
        lines = frame.reshape(len(frame), -1).view(self._word)
        self._count = self._checked(_encode(lines, self._words, self._slots, self._count, ids))

    def translate(
        self, frames: np.ndarray, chosen: np.ndarray, table: np.ndarray, out: np.ndarray
    ) -> int:
        """out[i] = table[ids of frames[chosen[i]]], in one call. Returns the largest of them."""
        lines = frames.reshape(*frames.shape[:2], -1).view(self._word)
        count, largest = _translate(
            lines, chosen, self._words, self._slots, self._count, table, out
        )
        self._count = self._checked(count)
        return largest

    def decode(self, ids: np.ndarray) -> np.ndarray:
        """Returns the frames [frame, height, width, channels] of `ids` [frame, rows, columns]."""
        (count, rows, columns), (_, size, _, channels) = ids.shape, self._tiles.shape
        lines = np.empty((count, rows * size, columns * self._words.shape[2]), self._word)
        _decode(ids, self._words, lines)
        return lines.view(self._tiles.dtype).reshape(count, rows * size, columns * size, channels)

    def merge(self, tiles: np.ndarray) -> np.ndarray:
        """Adds another dictionary's tiles, and returns their ids here."""
        ids = np.empty((len(tiles), 1), np.uint16)
        if len(tiles):
            self.encode(np.array(tiles).reshape(-1, *tiles.shape[2:]), ids)
        return ids[:, 0]

    def _checked(self, count: int) -> int:
        if count < 0:
            raise RunError(
                f"more than {len(self._tiles):,} distinct tiles in one rollout; shorten "
                "rollout.steps, or train on plain pixels with --no-fast-path."
            )
        return count


@numba.njit(inline="always")
def _matches(lines: np.ndarray, top: int, left: int, tiles: np.ndarray, tile: int) -> bool:
    for y in range(tiles.shape[1]):
        for x in range(tiles.shape[2]):
            if lines[np.uintp(top + y), np.uintp(left + x)] != tiles[np.uintp(tile), y, x]:
                return False
    return True


@cached_njit
def _encode(
    lines: np.ndarray, tiles: np.ndarray, slots: np.ndarray, count: int, ids: np.ndarray
) -> int:
    """Returns the new number of tiles, or -1 when full. A match compares bytes, not hashes."""
    capacity, height, width = tiles.shape
    mask = len(slots) - 1
    tile = -1
    for row in range(ids.shape[0]):
        for column in range(ids.shape[1]):
            top, left = row * height, column * width
            if tile < 0 or not _matches(lines, top, left, tiles, tile):  # Neighbours often agree.
                mixed = np.int64(0)
                for y in range(top, top + height):
                    for x in range(left, left + width):
                        mixed = mixed * 33 + np.int64(lines[np.uintp(y), np.uintp(x)])
                slot = ((mixed ^ mixed >> 31) * 0x2545F4914F6CDD1D >> 32) & mask
                tile = slots[slot]
                while tile >= 0 and not _matches(lines, top, left, tiles, tile):
                    slot = (slot + 1) & mask
                    tile = slots[slot]
                if tile < 0:
                    if count == capacity:
                        return -1
                    tile = slots[slot] = count
                    for y in range(height):
                        for x in range(width):
                            tiles[tile, y, x] = lines[top + y, left + x]
                    count += 1
            ids[row, column] = tile
    return count


@cached_njit
def _decode(ids: np.ndarray, tiles: np.ndarray, lines: np.ndarray) -> None:
    _, height, width = tiles.shape
    for frame, row, column in np.ndindex(ids.shape):
        tile, top, left = ids[frame, row, column], row * height, column * width
        for x in range(width):
            for y in range(height):
                lines[np.uintp(frame), np.uintp(top + y), np.uintp(left + x)] = tiles[tile, y, x]


@cached_njit
def _translate(
    frames: np.ndarray,
    chosen: np.ndarray,
    tiles: np.ndarray,
    slots: np.ndarray,
    count: int,
    table: np.ndarray,
    out: np.ndarray,
) -> tuple[int, int]:
    largest = 0
    for index, frame in enumerate(chosen):
        ids = out[index]
        count = _encode(frames[frame], tiles, slots, count, ids)
        if count < 0:
            break
        for cell in np.ndindex(ids.shape):
            ids[cell] = table[ids[cell]]
            largest = max(largest, ids[cell])
    return count, largest
