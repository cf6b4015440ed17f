"""Maps LAYER's sprite ids and layers to a fixed numbering.

The engine renumbers sprites and layers for each build, so a wall's id changes with the number of
players. They are translated by name to an agent's legend, or to that of the default roles.
"""

import functools
import itertools
import weakref

import numpy as np

from substrates_rl.adapters.legend import Legend, missing_labels, without_object_ids
from substrates_rl.engine.level import Level
from substrates_rl.engine.sprite_images import HEADINGS
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError

_Legend = tuple[list[str], list[str]]


class StableLayers:
    def __init__(self, substrate: Substrate, legend: Legend | None = None) -> None:
        """Raises an `InputError` if the substrate has a layer or a sprite that `legend` lacks."""
        layers, sprites = (
            list(map(without_object_ids, dict.fromkeys(itertools.chain(*names))))
            for names in zip(*substrate.layer_legends, strict=True)
        )
        self.layer_names = list(legend.layer_names if legend else layers)
        self.sprite_names = list(legend.sprite_names if legend else sprites)
        known = {*self.layer_names, *self.sprite_names}
        if missing := [name for name in (*sprites, *layers) if name not in known]:
            raise missing_labels("LAYER", missing)
        self._substrate = substrate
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

    def turned(self, level: Level, sprites: np.ndarray) -> np.ndarray:
        """As `translate`, for one seat's `Level.sprites`. Headings that look alike get one id."""
        return self._first_alike[self.translate(level, sprites)]

    @functools.cached_property
    def _first_alike(self) -> np.ndarray:
        """Otherwise a thing that never turns would change its id whenever the viewer does."""
        level = self._substrate.level(self._substrate.probe_roles)
        level.reset(0)
        ids = {name: index for index, name in enumerate(self.sprite_names)}
        table = np.arange(len(ids), dtype=np.int32)
        for name, sprite in level.sprite_images().items():
            first: dict[bytes, int] = {}
            for heading, image in zip(HEADINGS, sprite.images, strict=True):
                if sprite_id := ids.get(without_object_ids(f"{name}.{heading}")):
                    table[sprite_id] = first.setdefault(image.tobytes(), sprite_id)
        return table

    def _positions(self, names: list[str], known: list[str]) -> np.ndarray:
        position = {name: index for index, name in enumerate(known)}
        names = list(map(without_object_ids, names))
        if unknown := [name for name in names if name not in position]:
            raise InputError(
                f"with these players, LAYER holds {unknown[0]!r}, which has no id with "
                f"{self._substrate.name}'s default roles; use those roles, or observe RGB."
            )
        return np.array([position[name] for name in names], np.int32)
