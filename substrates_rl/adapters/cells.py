"""CELLS: labels for the ground, the object and the player in each cell of an agent's own RGB."""

import numpy as np

from substrates_rl.adapters.atlas import Atlas
from substrates_rl.adapters.tiles import CAPACITY, TileDictionary
from substrates_rl.engine.level import FULL_SPRITE_SIZE

CHANNELS = ("ground", "object", "player")
_MOST_TILES = CAPACITY // 2


class CellReader:
    """Reads each distinct tile once. It is given pixels, and never a level."""

    def __init__(self, atlas: Atlas, ids: np.ndarray) -> None:
        """`ids` has the id to give for each of the atlas's labels."""
        self._atlas, self._ids = atlas, ids
        self.tiles = TileDictionary(FULL_SPRITE_SIZE, 3, np.dtype(np.uint8))
        self._labels = np.empty((CAPACITY, len(CHANNELS)), np.int32)
        self._known = 0

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """Maps uint8 [height, width, 3] at full sprite size to int32 [rows, columns, 3]."""
        self.make_room()
        ids = np.empty((len(rgb) // FULL_SPRITE_SIZE, rgb.shape[1] // FULL_SPRITE_SIZE), np.uint16)
        self.tiles.encode(rgb, ids)
        return self.labels(ids)

    def make_room(self) -> bool:
        """Clears `tiles` if it is half full, and returns whether it did."""
        if is_full := self._known > _MOST_TILES:
            self.tiles.clear()
            self._known = 0
        return is_full

    def labels(self, ids: np.ndarray) -> np.ndarray:
        """Maps ids in `tiles` to their labels, [..., 3]."""
        for tile in self.tiles.tiles[self._known :]:
            self._labels[self._known] = self._ids.take(self._atlas.read(tile))
            self._known += 1
        return self._labels.take(ids, 0)
