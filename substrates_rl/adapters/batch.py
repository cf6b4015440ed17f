"""Batches many seats' observations into the arrays that a network reads."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.drawn import DrawnCells
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.engine.level import COLLECTIVE_REWARD, Level
from substrates_rl.specs import ArraySpec

_MOST_TILES = 1024  # An actor's table takes 2 kB for each tile and agent.


def frame_specs(adapter: Adapter, as_tiles: bool) -> dict[str, ArraySpec]:
    """Returns the spec of one stored frame of each grid observation, as tile ids or unchanged."""
    specs = {}
    for key, size in adapter.cell_sizes.items():
        height, width, _ = adapter.specs[key].shape
        ids = ArraySpec((height // size, width // size), np.dtype(np.uint16))
        specs[key] = ids if as_tiles else adapter.specs[key]
    return specs


def tile_dictionaries(adapter: Adapter) -> dict[str, TileDictionary]:
    return {
        key: TileDictionary(size, adapter.specs[key].shape[2], adapter.specs[key].dtype)
        for key, size in adapter.cell_sizes.items()
    }


class ObservationBatch:
    """A batch of observations: grids in `frames`, and all others flattened in `vector`."""

    def __init__(self, adapter: Adapter, shape: tuple[int, ...], as_tiles: bool = True) -> None:
        self._adapter = adapter
        self._drawn: dict[Level, DrawnCells] = {}
        self.frames = {
            key: np.zeros((*shape, *spec.shape), spec.dtype)
            for key, spec in frame_specs(adapter, as_tiles).items()
        }
        self.dictionaries = tile_dictionaries(adapter) if as_tiles else {}
        self.vector = np.zeros((*shape, adapter.vector_size), np.float32)
        self._parts = self._parts_of(self.vector)
        self._by_seat: np.ndarray | None = None  # [level, seat, number], for `write_levels`.

    def write(self, index: tuple[int, ...], read: Callable[[str], np.ndarray]) -> None:
        """Stores one seat's observation. `read(key)` returns its value for each key."""
        for key in self.frames:
            self._write_frame(key, index, read(key))
        for key, part in self._parts.items():
            part[index] = read(key)

    def write_seats(self, index: tuple[Any, ...], level: Level, seats: np.ndarray) -> None:
        """Stores the observations of a level's `seats` at `index`, faster than `write` for each."""
        self._write_frames(index, level, seats)
        for key, part in self._parts.items():
            part[index] = level.observe_all(key)[seats]

    def write_levels(self, levels: Sequence[Level], seats: np.ndarray) -> None:
        """Fills a batch [agent, level]. `seats`, of that shape, is each agent's seat."""
        if self._by_seat is None:
            shape = len(levels), len(levels[0].rewards)
            self._by_seat = np.zeros((*shape, self.vector.shape[-1]), np.float32)
            self._seat_parts = self._parts_of(self._by_seat)
        for column, level in enumerate(levels):
            self._write_frames((slice(None), column), level, seats[:, column])
            for key, part in self._seat_parts.items():
                is_sum = key == COLLECTIVE_REWARD  # The same for all seats, so it needs no array.
                part[column] = level.observe(key, 0) if is_sum else level.observe_all(key)
        self.vector[:] = self._by_seat[np.arange(len(levels)), seats]

    def _parts_of(self, vector: np.ndarray) -> dict[str, np.ndarray]:
        """Returns a view of `vector` [..., number] for each observation, in that one's shape."""
        parts, start = {}, 0
        for key in self._adapter.vector_keys:
            shape = self._adapter.specs[key].shape
            stop = start + math.prod(shape)
            parts[key], start = vector[..., start:stop].reshape(*vector.shape[:-1], *shape), stop
        return parts

    def forget_level(self, level: Level) -> None:
        """Drops what is cached about a level. Call this when its episode ends."""
        self._drawn.pop(level, None)

    def tiles(self) -> dict[str, np.ndarray]:
        return {key: dictionary.tiles for key, dictionary in self.dictionaries.items()}

    def trim_dictionaries(self) -> bool:
        """Clears the tile dictionaries if any has grown too large, and returns whether it did.

        Every frame must then be written again before it is used.
        """
        if all(len(tiles) <= _MOST_TILES for tiles in self.tiles().values()):
            return False
        self._drawn.clear()
        for key, dictionary in self.dictionaries.items():
            dictionary.clear()
            self.frames[key].fill(0)
        return True

    def _write_frames(self, index: tuple[Any, ...], level: Level, seats: np.ndarray) -> None:
        for key, frames in self.frames.items():
            sprites = level.sprites() if key == "RGB" and self.dictionaries else None
            if sprites is not None:
                if level not in self._drawn:
                    self._drawn[level] = DrawnCells(self._adapter, self.dictionaries[key], sprites)
                frames[index] = self._drawn[level].tile_ids(level, sprites, seats)
                continue
            places = np.indices(self.vector.shape[:-1])[:, *index].T.tolist()
            for place, seat in zip(places, seats.tolist(), strict=True):
                self._write_frame(key, tuple(place), self._adapter.read(level, key, seat))

    def _write_frame(self, key: str, index: tuple[int, ...], frame: np.ndarray) -> None:
        if self.dictionaries:
            self.dictionaries[key].encode(frame, self.frames[key][index])
        else:
            self.frames[key][index] = frame
