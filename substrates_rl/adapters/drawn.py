"""Caches the tile id of each stack of sprites, so that views of known cells need no rendering.

Rendering is most of an observation's cost. The ids are the same as the pixels would give: sprites
are only the cache's keys, and never reach the agent.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.cells import CellReader
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.config.guard import CELLS
from substrates_rl.engine.level import Level

_SLOTS = 2**16
_UNKNOWN = np.iinfo(np.uint16).max


class DrawnCells:
    """Maps stacks of sprites to the tile ids of an observation, such as RGB.

    It is valid for levels of one `sprite_set`, and until `tiles` is cleared.
    """

    def __init__(self, adapter: Adapter, key: str, tiles: TileDictionary, level: Level) -> None:
        sprites = level.sprites()
        assert sprites is not None
        self._adapter, self._key = adapter, key
        self._tiles = tiles
        self._stacks = TileDictionary(1, sprites.shape[-1], sprites.dtype, _SLOTS)
        self._tile_of_stack = np.full(_SLOTS, _UNKNOWN, np.uint16)

    def tile_ids(self, levels: Sequence[Level], places: np.ndarray) -> np.ndarray:
        """Returns tile ids [place, rows, columns]. A place is level × seats + seat."""
        if len(self._stacks.tiles) > _SLOTS // 2:
            self._stacks.clear()
            self._tile_of_stack.fill(_UNKNOWN)
        by_level: list[Any] = [level.sprites() for level in levels]
        sprites = np.concatenate(by_level) if len(levels) > 1 else by_level[0]
        ids = np.empty((len(places), *sprites.shape[1:3]), np.uint16)
        if self._stacks.translate(sprites, places, self._tile_of_stack, ids) == _UNKNOWN:
            stacks = np.empty_like(ids[0])
            for row in np.flatnonzero(ids.max((1, 2)) == _UNKNOWN).tolist():
                self._stacks.encode(sprites[places[row]], stacks)
                ids[row] = self._tile_of_stack[stacks]
                if ids[row].max() == _UNKNOWN:  # Unless an earlier row has shown the same cells.
                    level, seat = divmod(places[row], len(by_level[0]))
                    self._tiles.encode(self._adapter.read(levels[level], self._key, seat), ids[row])
                    self._tile_of_stack[stacks] = ids[row]
        return ids


class DrawnViews:
    """Gives seats' CELLS, and their RGB if that is observed too, from one `DrawnCells`."""

    def __init__(self, adapter: Adapter, reader: CellReader) -> None:
        self._adapter, self._reader = adapter, reader
        self._drawn: dict[object, DrawnCells] = {}  # Of the last sprite set.

    def __call__(self, level: Level, seats: Sequence[int]) -> dict[str, np.ndarray]:
        """Returns arrays [index in `seats`, ...] by key. The level must have `sprites`."""
        reader, sprite_set = self._reader, level.sprite_set
        if reader.make_room() or sprite_set not in self._drawn:
            self._drawn = {sprite_set: DrawnCells(self._adapter, "RGB", reader.tiles, level)}
        ids = self._drawn[sprite_set].tile_ids([level], np.asarray(seats, np.int64))
        pixels = {"RGB": reader.tiles.decode(ids)} if "RGB" in self._adapter.keys else {}
        return {CELLS: reader.labels(ids), **pixels}
