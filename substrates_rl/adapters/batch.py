"""Many seats' observations, in the arrays that a network reads."""

from collections.abc import Callable

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.engine.level import ArraySpec


def frame_specs(adapter: Adapter, as_tiles: bool) -> dict[str, ArraySpec]:
    """How one frame of each grid observation is stored: as tile ids, or as it is."""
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
    """Grid observations go to `frames`, and all the others, flattened, to `vector`."""

    def __init__(self, adapter: Adapter, shape: tuple[int, ...], as_tiles: bool = True) -> None:
        self.frames = {
            key: np.zeros((*shape, *spec.shape), spec.dtype)
            for key, spec in frame_specs(adapter, as_tiles).items()
        }
        self.dictionaries = tile_dictionaries(adapter) if as_tiles else {}
        self.vector = np.zeros((*shape, adapter.vector_size), np.float32)
        self._parts = {}
        start = 0
        for key in adapter.vector_keys:
            part_shape = adapter.specs[key].shape
            stop = start + int(np.prod(part_shape))
            self._parts[key] = self.vector[..., start:stop].reshape(*shape, *part_shape)
            start = stop

    def write(self, index: tuple[int, ...], read: Callable[[str], np.ndarray]) -> None:
        """Stores one seat's observation, which `read` gives key by key."""
        for key, frames in self.frames.items():
            if self.dictionaries:
                self.dictionaries[key].encode(read(key), frames[index])
            else:
                frames[index] = read(key)
        for key, part in self._parts.items():
            part[index] = read(key)

    def tiles(self) -> dict[str, np.ndarray]:
        return {key: dictionary.tiles for key, dictionary in self.dictionaries.items()}

    def forget_tiles(self) -> None:
        """Empties the dictionaries. Every frame must be written again before it is used."""
        for key, dictionary in self.dictionaries.items():
            dictionary.clear()
            self.frames[key].fill(0)
