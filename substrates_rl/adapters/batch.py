"""Batches many seats' observations into the arrays that a network reads."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from substrates_rl.adapters.adapter import TURNED_LAYER, Adapter
from substrates_rl.adapters.drawn import DrawnCells
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.config.guard import CELLS, REWARD
from substrates_rl.engine.batch import Batch
from substrates_rl.engine.level import COLLECTIVE_REWARD, Level
from substrates_rl.specs import ArraySpec

_DRAWN_KEYS = ("RGB", CELLS, TURNED_LAYER)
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
        self._drawn: dict[tuple[str, object], DrawnCells] = {}  # By key and sprite set.
        self.dictionaries = tile_dictionaries(adapter) if as_tiles else {}
        self._frame_specs = frame_specs(adapter, as_tiles)
        self._resize(shape)

    def _resize(self, shape: tuple[int, ...]) -> None:
        """Replaces the arrays by blank ones, and keeps the dictionaries."""
        adapter = self._adapter
        self.frames = {
            key: np.zeros((*shape, *spec.shape), spec.dtype)
            for key, spec in self._frame_specs.items()
        }
        self.vector = np.zeros((*shape, adapter.vector_size), np.float32)
        self._parts, start = {}, 0  # A view of `vector` for each key, in that key's shape.
        for key in adapter.vector_keys:
            sides = adapter.specs[key].shape
            stop = start + math.prod(sides)
            self._parts[key], start = self.vector[..., start:stop].reshape(*shape, *sides), stop

    def write(self, index: tuple[int, ...], read: Callable[[str], np.ndarray]) -> None:
        """Stores one seat's observation. `read(key)` returns its value for each key."""
        for key in self.frames:
            self._write_frame(key, index, read(key))
        for key, part in self._parts.items():
            part[index] = read(key)

    def follow(self, batch: Batch, envs: np.ndarray, seats: np.ndarray) -> None:
        """Chooses what `read` reads. Call this whenever the seats or their episodes have changed.

        Args:
            batch: The environments.
            envs: Each place's environment. It broadcasts to the shape of `seats`.
            seats: Each place's seat.
        """
        if seats.shape != self.vector.shape[:-1]:
            self._resize(seats.shape)
        distinct, which = np.unique(envs, return_inverse=True)
        self._batch, self._envs, self._seats = batch, envs, seats
        self._distinct, self._which = distinct.tolist(), which.reshape(envs.shape)
        in_use = {level.sprite_set for level in self._levels()}
        self._drawn = {key: cells for key, cells in self._drawn.items() if key[1] in in_use}

    def unfollow(self) -> None:
        vars(self).pop("_batch", None)

    def read(self) -> None:
        """Fills every place, in far fewer calls than `write` for each."""
        batch, levels, which, seats = self._batch, self._levels(), self._which, self._seats
        for key in self.frames:
            if key in _DRAWN_KEYS and self.dictionaries and levels[0].sprites() is not None:
                self._look_up(key, levels, which, seats)
                continue
            for index, level in np.ndenumerate(np.broadcast_to(which, seats.shape)):
                frame = self._adapter.read(levels[level], key, int(seats[index]))
                self._write_frame(key, index, frame)
        for key, part in self._parts.items():
            if key == COLLECTIVE_REWARD:  # Summed in the engine's order, which numpy's is not.
                part[...] = np.array(list(map(sum, batch.rewards.tolist())))[self._envs]
            else:
                part[...] = (batch.rewards if key == REWARD else batch.observe(key))[
                    self._envs, seats
                ]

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

    def _levels(self) -> list[Level]:
        return [self._batch.level(env, self._adapter.engine_sprite_size) for env in self._distinct]

    def _look_up(
        self, key: str, levels: Sequence[Level], which: np.ndarray, seats: np.ndarray
    ) -> None:
        """Finds tile ids from the sprites, with one call for all the levels of one sprite set."""
        sprite_set, frames = levels[0].sprite_set, self.frames[key]
        if any(level.sprite_set != sprite_set for level in levels):
            which = np.broadcast_to(which, seats.shape)
            for number, level in enumerate(levels):
                is_here = which == number
                frames[is_here] = self._cells(key, level).tile_ids([level], seats[is_here])
        else:
            count = len(levels[0].rewards)
            places = (which * count + seats % count).ravel()  # Seat -1 is its own level's last.
            frames[...] = self._cells(key, levels[0]).tile_ids(levels, places).reshape(frames.shape)

    def _cells(self, key: str, level: Level) -> DrawnCells:
        if (entry := (key, level.sprite_set)) not in self._drawn:
            self._drawn[entry] = DrawnCells(self._adapter, key, self.dictionaries[key], level)
        return self._drawn[entry]

    def _write_frame(self, key: str, index: tuple[int, ...], frame: np.ndarray) -> None:
        if self.dictionaries:
            self.dictionaries[key].encode(frame, self.frames[key][index])
        else:
            self.frames[key][index] = frame
