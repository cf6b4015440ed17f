"""The one code path from a level to what an agent sees, for training, evaluation and every API."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from substrates_rl.adapters.layers import StableLayers
from substrates_rl.config import guard
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine.level import FULL_SPRITE_SIZE, Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.specs import ArraySpec

LAYER = "LAYER"
PIXEL_KEYS = ("RGB", "WORLD.RGB")


def permitted_keys(substrate: Substrate) -> tuple[str, ...]:
    return tuple(key for key in guard.PERMITTED if key in substrate.published_observations)


class Adapter:
    """What an agent sees of a substrate. `specs` has the shape and type of each key."""

    def __init__(self, substrate: Substrate, spec: AdapterSpec) -> None:
        self.substrate = substrate
        self.keys = spec.observe or permitted_keys(substrate)
        self.spec: AdapterSpec = spec.replace(observe=self.keys)  # This runs the guard again.
        for key in sorted(set(self.keys) - set(permitted_keys(substrate))):
            offered = [
                *permitted_keys(substrate),
                *guard.privileged_keys(substrate.observation_specs),
            ]
            if key not in offered:
                hint = f"{substrate.name} has: {', '.join(offered)}."
                raise unknown_name("observation", key, offered, hint)
        self.engine_sprite_size = spec.sprite_size if spec.rescale == "engine" else FULL_SPRITE_SIZE
        self._pooling = self.engine_sprite_size // spec.sprite_size
        self.layers = StableLayers(substrate) if LAYER in self.keys else None
        self.specs = {key: self._array_spec(key) for key in self.keys}
        # The side of one cell, for each observation that is a grid.
        self.cell_sizes = {
            key: 1 if key == LAYER else spec.sprite_size
            for key in self.keys
            if key in (LAYER, *PIXEL_KEYS)
        }
        self._good_roles = {substrate.default_roles}
        self.vector_keys = [key for key in self.keys if key not in self.cell_sizes]
        self.vector_size = sum(int(np.prod(self.specs[key].shape)) for key in self.vector_keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Adapter, (self.substrate, self.spec)

    def level(self, roles: Sequence[str]) -> Level:
        """A level that renders at the size which this adapter reads."""
        return self.substrate.level(roles, self.engine_sprite_size)

    def read(self, level: Level, key: str, seat: int) -> np.ndarray:
        value = level.observe(key, seat)
        if self._pooling > 1 and key in PIXEL_KEYS:
            from substrates_rl.adapters.area import area_pool  # Spares others the import of numba.

            return area_pool(value, self._pooling)
        if self.layers and key == LAYER:
            return self.layers.translate(level, value)
        return value

    def observe(self, level: Level, seat: int) -> dict[str, np.ndarray]:
        return {
            key: np.asarray(self.read(level, key, seat), spec.dtype)
            for key, spec in self.specs.items()
        }

    def observe_seats(self, level: Level, seats: Sequence[int]) -> list[dict[str, np.ndarray]]:
        """As `observe` for each seat, in fewer calls to the engine."""
        counts = {
            k: np.asarray(level.observe_all(k), self.specs[k].dtype) for k in self.vector_keys
        }
        return [
            {
                k: counts[k][seat, ...] if k in counts else self.read(level, k, seat)
                for k in self.keys
            }
            for seat in seats
        ]

    def check_roles(self, roles: Sequence[str]) -> None:
        """Refuses players that the substrate cannot seat, or with whom an observation changes."""
        if tuple(roles) in self._good_roles:
            return
        level = self.level(roles)
        level.reset(0)
        if self.layers:
            self.read(level, LAYER, 0)
        found = level.observation_specs()
        for key in self.vector_keys:
            if key not in found or found[key].shape != self.specs[key].shape:
                raise InputError(
                    f"{key} is missing or has another shape with these players than with "
                    f"{self.substrate.name}'s default ones; leave it out of `observe`."
                )
        self._good_roles.add(tuple(roles))

    def _array_spec(self, key: str) -> ArraySpec:
        shape, dtype = self.substrate.observation_spec(key)
        if key in PIXEL_KEYS:
            shrink = FULL_SPRITE_SIZE // self.spec.sprite_size
            shape = (shape[0] // shrink, shape[1] // shrink, shape[2])
        elif self.layers and key == LAYER:
            shape = (*shape[:2], len(self.layers.layer_names))
        return ArraySpec(shape, dtype)
