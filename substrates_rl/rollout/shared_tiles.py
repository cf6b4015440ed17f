"""Merges the collectors' tile dictionaries, so that an id means the same tile in every rollout."""

from collections.abc import Mapping, Sequence

import numpy as np

from substrates_rl.adapters import tiles as tile_ids
from substrates_rl.algorithms.base import Tiles
from substrates_rl.buffers.replay import FINAL, Replay
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.errors import RunError
from substrates_rl.runtime.resources import share

# For each grid observation and each collector: the common id of each of its tiles.
Renumbering = Mapping[str, Sequence[np.ndarray]]
_ROWS_AT_ONCE = 256  # Of a ring, while it is renumbered.


class SharedTiles:
    """The common dictionaries. They last for one update, or as long as a replay does."""

    def __init__(
        self,
        dictionaries: Mapping[str, tile_ids.TileDictionary],
        buffer: RolloutBuffer,
        replay: Replay | None,
        workers: int,
    ) -> None:
        self._dictionaries, self._buffer, self._replay = dictionaries, buffer, replay
        self._shares = [envs for w in range(workers) if (envs := share(buffer.envs, workers, w))]

    @property
    def tiles(self) -> dict[str, np.ndarray]:
        return {key: dictionary.tiles for key, dictionary in self._dictionaries.items()}

    def restore(self, tiles: Tiles) -> None:
        """Restores the tiles of a stored replay."""
        for key, dictionary in self._dictionaries.items():
            dictionary.merge(tiles[key])

    def merge(self, collected: Sequence[Tiles]) -> Renumbering:
        """Adds each collector's tiles, and returns what the workers must still renumber."""
        renumbering = {}
        for key, dictionary in self._dictionaries.items():
            by_collector = [tiles[key] for tiles in collected]
            if self._replay:
                self._renumber_rollout(key, by_collector, self._replay)
            else:
                dictionary.clear()
                renumbering[key] = list(map(dictionary.merge, by_collector))
        return renumbering

    def _renumber_rollout(self, key: str, collected: Sequence[np.ndarray], replay: Replay) -> None:
        dictionary = self._dictionaries[key]
        if len(dictionary.tiles) + sum(map(len, collected)) > tile_ids.CAPACITY:
            self._forget_unused_tiles(key, replay)
        for envs, tiles in zip(self._shares, collected, strict=True):
            try:
                ids = dictionary.merge(tiles)
            except RunError:
                raise RunError(
                    f"the replay shows more than {tile_ids.CAPACITY:,} distinct tiles; lower "
                    "replay.capacity, or train on plain pixels with --no-fast-path."
                ) from None
            for name in (key, FINAL + key):
                frames = self._buffer[name][:, :, envs.start : envs.stop]
                frames[:] = ids.take(frames, mode="clip")  # Where no episode ended, FINAL is stale.

    def _forget_unused_tiles(self, key: str, replay: Replay) -> None:
        dictionary, stored = self._dictionaries[key], replay[key]
        parts = [
            ring[start : start + _ROWS_AT_ONCE]
            for ring in stored
            for start in range(0, len(ring), _ROWS_AT_ONCE)
        ]
        is_used = np.zeros(tile_ids.CAPACITY, bool)
        for part in parts:
            is_used[part] = True
        kept = dictionary.tiles[is_used[: len(dictionary.tiles)]]
        dictionary.clear()
        dictionary.merge(kept)
        ids = (is_used.cumsum() - 1).astype(stored.dtype)
        for part in parts:
            part[:] = ids.take(part)
