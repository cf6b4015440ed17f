"""Converts a level's observations to an agent's, for training, evaluation and every API."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl.adapters import text
from substrates_rl.adapters.layers import StableLayers
from substrates_rl.adapters.legend import Legend
from substrates_rl.config import guard
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine.level import FULL_SPRITE_SIZE, Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, RunError, unknown_name
from substrates_rl.specs import ArraySpec

LAYER_KEYS = LAYER, TURNED_LAYER = "LAYER", "TURNED_LAYER"
PIXEL_KEYS = ("RGB", "WORLD.RGB")
_REWARD_SPEC = ArraySpec((), np.dtype(np.float64))


def permitted_keys(substrate: Substrate) -> tuple[str, ...]:
    return tuple(key for key in guard.PERMITTED if key in substrate.published_observations)


def _default_keys(substrate: Substrate) -> tuple[str, ...]:
    keys = permitted_keys(substrate)
    if left_out := [key for key in substrate.own_observations() if key not in keys]:
        opt_in = " --allow-privileged" * bool(guard.privileged_keys(left_out))
        warnings.warn(
            f"{substrate.name} has {', '.join(left_out)}, which agents do not see by default. To "
            f"give them that too, add --observe {' '.join([*keys, *left_out])}{opt_in} (in Python, "
            f"observe=[...]{', allow_privileged=True' * bool(opt_in)}).",
            stacklevel=3,
        )
    return keys


def _sprite_size(substrate: Substrate, spec: AdapterSpec) -> int:
    """Returns the user's sprite size if it is set, and otherwise the substrate's."""
    if guard.CELLS in (spec.observe or ()):
        if spec.sprite_size != FULL_SPRITE_SIZE:
            raise InputError(
                f"CELLS is read from RGB at sprite size {FULL_SPRITE_SIZE}, not "
                f"{spec.sprite_size}. Leave the sprite size out, or choose an encoder of pixels."
            )
        return FULL_SPRITE_SIZE
    if "sprite_size" in spec.model_fields_set:
        return spec.sprite_size
    if substrate.sprite_size not in (1, 2, 4, 8):
        raise InputError(
            f"{substrate.name} has spriteSize {substrate.sprite_size}, and agents can see sprites "
            "of 1, 2, 4 or 8 pixels. Change it, or add --sprite-size 8 to rescale its sprites."
        )
    return substrate.sprite_size


class Adapter:
    """Selects and rescales a substrate's observations. Every environment has one as `adapter`.

    Attributes:
        substrate: The observed substrate.
        spec: The `AdapterSpec`, with `observe` and `sprite_size` filled in.
        keys: The observation keys.
        specs: The shape and dtype of one seat's observation, by key.
        engine_sprite_size: The sprite size at which the engine renders.
        layers: LAYER's `layer_names` and `sprite_names`, or None if no LAYER is observed.
        cell_sizes: The side of one cell in array elements, for each key that is a grid.
        vector_keys: The keys that are not grids.
        vector_size: The total number of elements in those keys.
    """

    def __init__(
        self,
        substrate: Substrate,
        spec: AdapterSpec,
        roles: Sequence[str] | None = None,
        legend: Legend | None = None,
    ) -> None:
        """Checks `spec` against the substrate.

        Args:
            substrate: The substrate to observe.
            spec: The keys, the sprite size and the rescaling.
            roles: Each seat's role. Labels depend on them, and so may a user's substrate's shapes.
            legend: The ids of agents that are already trained. The default is the game's own.

        Raises:
            InputError: If the substrate lacks a key, cannot seat `roles`, or has an unsupported
                sprite size.
        """
        self.substrate, self._roles = substrate, tuple(roles) if roles else None
        self._given_legend = legend
        substrate.check_seating(self._roles)
        self.keys = spec.observe or _default_keys(substrate)
        self.spec: AdapterSpec = spec.replace(  # This runs the guard again.
            observe=self.keys, sprite_size=_sprite_size(substrate, spec)
        )
        spec = self.spec
        for key in sorted(set(self.keys) - set(permitted_keys(substrate))):
            offered = [
                *permitted_keys(substrate),
                *guard.DERIVED,
                TURNED_LAYER,
                *guard.privileged_keys(substrate.observation_specs),
                *substrate.own_observations(),
            ]
            if key not in offered:
                hint = f"{substrate.name} has: {', '.join(dict.fromkeys(offered))}."
                raise unknown_name("observation", key, offered, hint)
        self.engine_sprite_size = spec.sprite_size if spec.rescale == "engine" else FULL_SPRITE_SIZE
        self._pooling = self.engine_sprite_size // spec.sprite_size
        has_layers = set(LAYER_KEYS) & set(self.keys)
        self.layers = StableLayers(substrate, legend) if has_layers else None
        self.specs = {key: self._array_spec(key) for key in self.keys}
        # The side of one cell, for each observation that is a grid.
        self.cell_sizes = {
            key: spec.sprite_size if key in PIXEL_KEYS else 1
            for key in self.keys
            if key in (*LAYER_KEYS, guard.CELLS, *PIXEL_KEYS)
        }
        self._good_roles = (
            {substrate.probe_roles} if self._roles in (None, substrate.probe_roles) else set()
        )
        self.vector_keys = [key for key in self.keys if key not in self.cell_sizes]
        self.vector_size = sum(int(np.prod(self.specs[key].shape)) for key in self.vector_keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return Adapter, (self.substrate, self.spec, self._roles, self._given_legend)

    @functools.cached_property
    def legend(self) -> Legend:
        """What the ids in CELLS and LAYER stand for."""
        if self._given_legend:
            return self._given_legend
        legend = Legend()
        if guard.CELLS in self.keys:
            legend = dataclasses.replace(self.atlas.legend, own_cell=self.own_cell)
        if layers := self.layers:
            names = tuple(layers.layer_names), tuple(layers.sprite_names)
            legend = dataclasses.replace(legend, layer_names=names[0], sprite_names=names[1])
        return legend

    @functools.cached_property
    def atlas(self) -> Any:
        """The images and labels of this game's sprites."""
        from substrates_rl.adapters.atlas import atlas_of  # Spares others the import of numba.

        has_seats = not self._given_legend or self._given_legend.labels_other_seats
        return atlas_of(self.substrate, self._roles if has_seats else None)

    @functools.cached_property
    def cell_ids(self) -> np.ndarray:
        """The id in CELLS of each of the game's own labels."""
        from substrates_rl.adapters.relabelling import relabelling

        if self._given_legend and self._given_legend.cell_names:
            return relabelling(self.atlas, self._given_legend)
        return np.arange(len(self.atlas.names), dtype=np.int32)

    @property
    def cell_names(self) -> list[str]:
        """The legend of CELLS: each label's name. 0 is "none", and 1 is "unknown"."""
        return list(self.legend.cell_names or self.atlas.names)

    @property
    def own_cell(self) -> tuple[int, int]:
        """The agent's own row and column in its RGB and CELLS, where it faces up."""
        rows, columns, _ = self._array_spec(guard.CELLS).shape
        return self.atlas.own_cell or (rows - 2, columns // 2)  # As in the `lab2d/` levels.

    def cells(self, rgb: np.ndarray) -> np.ndarray:
        """Computes CELLS from an agent's RGB, and from nothing else.

        Args:
            rgb: uint8 pixels at sprite size 8, [height, width, 3].

        Returns:
            int32 labels of each cell's ground, object and player, [rows, columns, 3].

        Raises:
            InputError: If `rgb` is not a grid of 8×8 cells.
        """
        rgb = np.ascontiguousarray(rgb)
        if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or len(rgb) % 8 or rgb.shape[1] % 8:
            raise InputError(
                f"CELLS is read from uint8 RGB at sprite size 8, not {rgb.dtype} {rgb.shape}."
            )
        return self._read_cells(rgb)

    def describe(self, observation: Mapping[str, Any]) -> str:
        """Puts one player's observation into words.

        Args:
            observation: It needs CELLS, or RGB at sprite size 8. Privileged keys are ignored.

        Returns:
            A few lines: what is in view and where, nearest first, and the permitted counts.

        Raises:
            InputError: If it is not one player's dict, or has neither of those keys.
        """
        usable = [guard.CELLS, *["RGB"] * (self.spec.sprite_size == FULL_SPRITE_SIZE)]
        if not isinstance(observation, Mapping) or not any(key in observation for key in usable):
            raise InputError(
                "describe takes one player's observation, a dict with CELLS, or with RGB at "
                "sprite size 8."
            )
        cells = observation.get(guard.CELLS)
        cells = self.cells(observation["RGB"]) if cells is None else np.asarray(cells)
        counts = [
            key for key in (*guard.PERMITTED, guard.REWARD) if key in observation and key != "RGB"
        ]
        lines = text.describe_cells(cells, self.cell_names, self.own_cell)
        return "\n".join(lines + [text.describe_count(key, observation[key]) for key in counts])

    def check_labels(self) -> None:
        """Checks that every label of this game has an id in CELLS.

        Raises:
            InputError: If the adapter was given a legend that lacks some. The message names them.
        """
        _ = self.cell_ids

    def read(self, level: Level, key: str, seat: int) -> np.ndarray:
        """Reads one observation of one seat.

        Args:
            level: A running level that renders at `engine_sprite_size`.
            key: One of `keys`.
            seat: The seat's index.

        Returns:
            An array of shape `specs[key].shape`: [height, width, 3] for pixels, and
            [rows, columns, layer] for LAYER.

        Raises:
            InputError: If WORLD.RGB has changed its size, or LAYER has a sprite with no id.
        """
        if key == guard.REWARD:
            return np.asarray(level.rewards[seat])
        if key == guard.CELLS:
            return self._read_cells(level.observe("RGB", seat))
        if self.layers and key == TURNED_LAYER:
            if (sprites := level.sprites()) is None:
                raise InputError(f"{self.substrate.name} has its own renderer; observe LAYER.")
            return self.layers.turned(level, sprites[seat])
        value = level.observe(key, seat)
        if key == "WORLD.RGB" and value.size != self._pooling**2 * math.prod(self.specs[key].shape):
            raise InputError(
                f"WORLD.RGB of {self.substrate.name} changes its size with the map or the players, "
                "so it cannot be observed. Pad the map to one size, or leave it out of `observe`."
            )
        if self._pooling > 1 and key in PIXEL_KEYS:
            from substrates_rl.adapters.area import area_pool  # Spares others the import of numba.

            return area_pool(value, self._pooling)
        if self.layers and key == LAYER:
            return self.layers.translate(level, value)
        return value

    def observe_seats(self, level: Level, seats: Sequence[int]) -> list[dict[str, np.ndarray]]:
        """Reads all observations of some seats.

        Args:
            level: A running level that renders at `engine_sprite_size`.
            seats: The seats' indices.

        Returns:
            For each seat, an array for each key, with the shape and dtype in `specs`.
        """
        counts = {
            key: np.array(
                level.rewards if key == guard.REWARD else level.observe_all(key), spec.dtype
            )
            for key, spec in self.specs.items()
            if key in self.vector_keys
        }
        is_drawn = guard.CELLS in self.keys and len(seats) and level.sprites() is not None
        views = self._drawn_views(level, seats) if is_drawn else {}

        def value(key: str, index: int, seat: int) -> np.ndarray:
            if key in counts:
                return counts[key][seat, ...]
            return views[key][index] if key in views else self.read(level, key, seat)

        return [{key: value(key, *place) for key in self.keys} for place in enumerate(seats)]

    def check_roles(self, roles: Sequence[str]) -> None:
        """Checks that the substrate can seat `roles`, and that `specs` holds with them.

        Args:
            roles: Each seat's role.

        Raises:
            InputError: If they cannot be seated, a key that is not a grid is missing or changes
                its shape, or LAYER has a sprite with no id.
        """
        if tuple(roles) in self._good_roles:
            return
        level = self.substrate.level(roles, self.engine_sprite_size)
        try:
            level.reset(0)
        except RunError as error:
            raise InputError(
                f"{self.substrate.name} cannot seat these {len(roles)} players; change players or "
                f"roles. It seats {len(self.substrate.probe_roles)} by default. {error}"
            ) from error
        for key in set(LAYER_KEYS) & set(self.keys):
            self.read(level, key, 0)
        found = level.observation_specs() | {guard.REWARD: _REWARD_SPEC}
        for key in self.vector_keys:
            if key not in found or found[key].shape != self.specs[key].shape:
                raise InputError(
                    f"{key} is missing or has another shape with these players than with "
                    f"the usual ones of {self.substrate.name}; leave it out of `observe`."
                )
        self._good_roles.add(tuple(roles))

    @functools.cached_property
    def _read_cells(self) -> Callable[[np.ndarray], np.ndarray]:
        from substrates_rl.adapters.cells import CellReader

        return CellReader(self.atlas, self.cell_ids)

    @functools.cached_property
    def _drawn_views(self) -> Callable[[Level, Sequence[int]], dict[str, np.ndarray]]:
        from substrates_rl.adapters.cells import CellReader
        from substrates_rl.adapters.drawn import DrawnViews

        return DrawnViews(self, CellReader(self.atlas, self.cell_ids))

    def _array_spec(self, key: str) -> ArraySpec:
        if key == guard.REWARD:
            return _REWARD_SPEC
        if key in (guard.CELLS, TURNED_LAYER):
            height, width, _ = self.substrate.observation_spec("RGB", self._roles).shape
            depth = len(self.layers.layer_names) if self.layers and key == TURNED_LAYER else 3
            grid = (height // FULL_SPRITE_SIZE, width // FULL_SPRITE_SIZE, depth)
            return ArraySpec(grid, np.dtype(np.int32))
        shape, dtype = self.substrate.observation_spec(key, self._roles)
        if key in PIXEL_KEYS:
            shrink = FULL_SPRITE_SIZE // self.spec.sprite_size
            shape = (shape[0] // shrink, shape[1] // shrink, shape[2])
        elif self.layers and key == LAYER:
            shape = (*shape[:2], len(self.layers.layer_names))
        return ArraySpec(shape, dtype)
