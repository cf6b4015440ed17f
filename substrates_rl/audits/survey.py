"""Plays a substrate at every sprite size in lockstep, and records each distinct visible cell."""

import dataclasses

import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.area import area_pool
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.engine.level import FULL_SPRITE_SIZE, Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError

SMALL_SIZES = (1, 2, 4)
RESCALINGS = ("engine", "area")


@dataclasses.dataclass
class Cell:
    sprites: tuple[str, ...]  # From the bottom layer up, each as NAME.HEADING.
    drawn: dict[int, np.ndarray]  # The engine's rendering at each sprite size.
    sightings: int = 0

    def pixels(self, size: int = FULL_SPRITE_SIZE, rescale: str = "engine") -> np.ndarray:
        if rescale == "engine":
            return self.drawn[size]
        return area_pool(self.drawn[FULL_SPRITE_SIZE], FULL_SPRITE_SIZE // size)


@dataclasses.dataclass(frozen=True)
class Survey:
    cells: list[Cell]
    roles: dict[str, str]
    steps: int


def survey(substrate: Substrate, steps: int, seed: int) -> Survey:
    """Records the cells seen in random play, in one episode only: colours may vary by episode."""
    seats = len(substrate.default_roles)
    levels = {
        s: substrate.level(substrate.default_roles, s) for s in (*SMALL_SIZES, FULL_SPRITE_SIZE)
    }
    for level in levels.values():
        level.reset(derive_seed(seed, "audit"))
    main, generator = levels[FULL_SPRITE_SIZE], np.random.default_rng(seed)
    if (sprites := main.sprites()) is None:
        raise InputError(f"{substrate.name} has a custom renderer, and cannot be audited.")
    stacks = TileDictionary(1, sprites.shape[-1], sprites.dtype)
    ids = np.empty(sprites.shape[:3], np.uint16)
    cells: dict[int, Cell] = {}
    sightings = np.zeros(0, int)
    for played in range(steps + 1):
        sprites = main.sprites()
        assert sprites is not None
        stacks.encode(sprites.reshape(-1, *sprites.shape[2:]), ids.reshape(-1, sprites.shape[2]))
        for new in range(len(cells), len(stacks.tiles)):
            cells[new] = _cut_out(levels, stacks.tiles[new], *np.argwhere(ids == new)[0].tolist())
        counts = np.bincount(ids.ravel(), minlength=len(cells))
        sightings = counts + np.pad(sightings, (0, len(counts) - len(sightings)))
        actions = generator.integers(len(substrate.action_set), size=seats)
        if played == steps or max(level.step(actions) for level in levels.values()):
            break
    for number, cell in cells.items():
        cell.sightings = int(sightings[number])
    return Survey(list(cells.values()), main.sprite_roles(), played)


def _cut_out(levels: dict[int, Level], stack: np.ndarray, seat: int, row: int, column: int) -> Cell:
    _, names = levels[FULL_SPRITE_SIZE].layer_legend()
    drawn = {
        s: level.observe("RGB", seat)[row * s : (row + 1) * s, column * s : (column + 1) * s].copy()
        for s, level in levels.items()
    }
    return Cell(tuple(names[sprite] for sprite in stack.ravel() if sprite), drawn)
