"""Maps LAYER's sprite ids and layers to a fixed numbering.

The engine renumbers sprites and layers for each build, so a wall's id changes with the number of
players. They are translated by name to the numbering of the substrate's default roles.
"""

import weakref

import numpy as np

from substrates_rl.engine.level import Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError

_Legend = tuple[list[str], list[str]]


class StableLayers:
    def __init__(self, substrate: Substrate) -> None:
        legends = substrate.layer_legends
        self.layer_names = list(dict.fromkeys(name for names, _ in legends for name in names))
        self.sprite_names = list(dict.fromkeys(name for _, names in legends for name in names))
        self._substrate = substrate.name
        self._maps: weakref.WeakKeyDictionary[Level, tuple[_Legend, np.ndarray, np.ndarray]]
        self._maps = weakref.WeakKeyDictionary()

    def translate(self, level: Level, layers: np.ndarray) -> np.ndarray:
        legend = level.layer_legend()
        if level not in self._maps or self._maps[level][0] is not legend:
            self._maps[level] = (
                legend,
                self._positions(list(dict.fromkeys(legend[0])), self.layer_names),
                self._positions(legend[1], self.sprite_names),
            )
        _, layer_positions, sprite_ids = self._maps[level]
        stable = np.zeros((*layers.shape[:2], len(self.layer_names)), np.int32)
        stable[:, :, layer_positions] = sprite_ids[layers]
        return stable

    def _positions(self, names: list[str], known: list[str]) -> np.ndarray:
        position = {name: index for index, name in enumerate(known)}
        if unknown := [name for name in names if name not in position]:
            raise InputError(
                f"with these players, LAYER holds {unknown[0]!r}, which has no id with "
                f"{self._substrate}'s default roles; use those roles, or observe RGB."
            )
        return np.array([position[name] for name in names], np.int32)
