"""CELLS: labels for the ground, the object and the player in each cell of an agent's own RGB."""

import numpy as np

from substrates_rl.adapters.atlas import Atlas
from substrates_rl.adapters.tiles import CAPACITY, TileDictionary
from substrates_rl.engine.level import FULL_SPRITE_SIZE

CHANNELS = ("ground", "object", "player")


class CellReader:
    """Reads each distinct tile once. It is given pixels, and never a level."""

    def __init__(self, atlas: Atlas) -> None:
        self._atlas = atlas
        self._tiles = TileDictionary(FULL_SPRITE_SIZE, 3, np.dtype(np.uint8))
        self._labels = np.empty((CAPACITY, len(CHANNELS)), np.int32)
        self._known = 0

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """Maps uint8 [height, width, 3] at full sprite size to int32 [rows, columns, 3]."""
        if self._known > CAPACITY // 2:
            self._tiles.clear()
            self._known = 0
        ids = np.empty((len(rgb) // FULL_SPRITE_SIZE, rgb.shape[1] // FULL_SPRITE_SIZE), np.uint16)
        self._tiles.encode(rgb, ids)
        for tile in self._tiles.tiles[self._known :]:
            self._labels[self._known] = self._atlas.read(tile)
            self._known += 1
        return self._labels.take(ids, 0)
