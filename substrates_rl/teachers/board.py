"""A map, with sets of its cells as the bits of an int, so that a search takes microseconds."""

import fnmatch
import functools
from collections.abc import Iterator
from typing import TypeAlias

from substrates_rl.engine.substrate import Substrate

CellSet: TypeAlias = int
NORTH, EAST, SOUTH, WEST = DIRECTIONS = range(4)  # As ORIENTATION numbers them.


class Board:
    """A substrate's map. It has edges, so it does not suit a torus."""

    def __init__(self, substrate: Substrate) -> None:
        text, self._prefabs = substrate.map_text()
        self._rows = text.strip("\n").split("\n")
        self.width, self.height = max(map(len, self._rows)), len(self._rows)
        self._stride = self.width + 1  # The spare column stops a shift from changing rows.
        self.everywhere = self.box(0, 0, self.width - 1, self.height - 1)
        self.placed = functools.cache(self._placed)

    def cell(self, x: int, y: int) -> CellSet:
        """Returns that cell, or none if it is off the map."""
        return (0 <= x < self.width and 0 <= y < self.height) and 1 << y * self._stride + x

    def box(self, left: int, top: int, right: int, bottom: int) -> CellSet:
        return sum(self.cell(x, y) for x in range(left, right + 1) for y in range(top, bottom + 1))

    def place_of(self, cell: CellSet) -> tuple[int, int]:
        y, x = divmod(cell.bit_length() - 1, self._stride)
        return x, y

    def moved(self, cells: CellSet, direction: int) -> CellSet:
        shift = 1 if direction % 2 else self._stride
        is_up = direction % 4 in (EAST, SOUTH)
        return (cells << shift if is_up else cells >> shift) & self.everywhere

    def beside(self, cells: CellSet) -> CellSet:
        """Returns the cells that share a side with one of these."""
        stride = self._stride
        return (cells << 1 | cells >> 1 | cells << stride | cells >> stride) & self.everywhere

    def near(self, cells: CellSet, steps: int = 1) -> CellSet:
        """Returns the cells within so many steps of these, through walls too."""
        for _ in range(steps):
            cells |= self.beside(cells)
        return cells

    def floor(self, *solids: str) -> CellSet:
        """Returns the cells that can be reached from a spawn point, round these prefabs."""
        cells, free = self.placed("spawn_point*"), ~self.placed(*solids)
        while (more := self.near(cells) & free) & ~cells:
            cells |= more
        return cells

    def ways(self, start: CellSet, goals: CellSet, free: CellSet) -> list[int]:
        """Lists the directions in which the shortest paths to a goal begin, if there are any."""
        edge, exits, stride = goals & free, self.beside(start), self._stride
        while edge and not edge & exits:
            free &= ~edge
            edge = (edge << 1 | edge >> 1 | edge << stride | edge >> stride) & free
        return [way for way in DIRECTIONS if self.moved(start, way) & edge]

    def _placed(self, *patterns: str) -> CellSet:
        """Returns the cells where the map may put a prefab whose name matches."""
        marks = {mark for mark, names in self._prefabs.items() if matches(names, patterns)}
        rows = enumerate(self._rows)
        return sum(
            self.cell(x, y) for y, row in rows for x, mark in enumerate(row) if mark in marks
        )


def matches(names: set[str], patterns: tuple[str, ...]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for name in names for pattern in patterns)


def each(cells: CellSet) -> Iterator[CellSet]:
    while cells:
        yield (lowest := cells & -cells)
        cells ^= lowest
