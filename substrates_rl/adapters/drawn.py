"""Caches the tile id of each stack of sprites, so that views of known cells need no rendering.

Rendering is most of an observation's cost. The ids are the same as the pixels would give: sprites
are only the cache's keys, and never reach the agent.
"""

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.engine.level import Level

_SLOTS = 2**15
_UNKNOWN = np.iinfo(np.uint16).max


class DrawnCells:
    """Maps stacks of sprites to tile ids.

    It is valid for one episode of one level, and until `tiles` is cleared.
    """

    def __init__(self, adapter: Adapter, tiles: TileDictionary, sprites: np.ndarray) -> None:
        self._adapter = adapter
        self._tiles = tiles
        self._stacks = TileDictionary(1, sprites.shape[-1], sprites.dtype, _SLOTS)
        self._tile_of_stack = np.full(_SLOTS, _UNKNOWN, np.uint16)

    def tile_ids(self, level: Level, sprites: np.ndarray, seats: np.ndarray) -> np.ndarray:
        """Returns the tile ids [seat, rows, columns] of `seats`, given `level.sprites()`."""
        if len(self._stacks.tiles) > _SLOTS // 2:
            self._stacks.clear()
            self._tile_of_stack.fill(_UNKNOWN)
        ids = np.empty((len(seats), *sprites.shape[1:3]), np.uint16)
        if self._stacks.translate(sprites, seats, self._tile_of_stack, ids) == _UNKNOWN:
            stacks = np.empty_like(ids[0])
            for row in np.flatnonzero(ids.max((1, 2)) == _UNKNOWN):
                self._tiles.encode(self._adapter.read(level, "RGB", seats[row]), ids[row])
                self._stacks.encode(sprites[seats[row]], stacks)
                self._tile_of_stack[stacks] = ids[row]
        return ids
