"""Finds the objects that look different at full size, but (nearly) the same at a small size."""

import dataclasses

import numpy as np
from scipy.spatial import KDTree

from substrates_rl.audits.survey import Cell, Survey

# Two tiles are nearly the same if less than this much of their contrast is left. Contrast is the
# largest difference in any channel of any pixel.
NEAR = 1 / 16
MATTERING_SHARE = 0.5
PLAYER, WALL, FLOOR, BEAM = "player", "wall", "floor", "beam"


@dataclasses.dataclass(frozen=True)
class Confusion:
    things: tuple[str, str]  # The rarer one first, and scenery last.
    sightings: int  # The number of sightings that could be mistaken.
    share: float  # That number, as a fraction of the first thing's sightings.
    exact: bool
    cells: tuple[Cell, Cell]  # An example.

    @property
    def matters(self) -> bool:
        """Whether the confusion is frequent and involves no beam. Beams last only one step."""
        return self.share >= MATTERING_SHARE and BEAM not in self.things


class Tiles:
    """The tiles that differ at full size, each with the thing that it shows."""

    def __init__(self, survey: Survey) -> None:
        by_pixels: dict[bytes, list[Cell]] = {}
        for cell in survey.cells:
            by_pixels.setdefault(cell.pixels().tobytes(), []).append(cell)
        self._roles = survey.roles
        self.cells = [max(same, key=lambda cell: cell.sightings) for same in by_pixels.values()]
        self._sightings = np.array([sum(c.sightings for c in same) for same in by_pixels.values()])
        self._things = np.array([self._thing(cell) for cell in self.cells])

    def distinct(self, size: int, rescale: str) -> int:
        return len({cell.pixels(size, rescale).tobytes() for cell in self.cells})

    def confusions(self, size: int, rescale: str) -> list[Confusion]:
        """Returns the confusions at this size and rescaling, with those that matter first."""
        small = np.array([cell.pixels(size, rescale).ravel() for cell in self.cells], int)
        full = np.array([cell.pixels().ravel() for cell in self.cells], int)
        pairs: dict[tuple[str, str], list[tuple[int, int]]] = {}
        for a, b in KDTree(small).query_pairs(255 * NEAR, p=np.inf, output_type="ndarray").tolist():
            if self._things[a] == self._things[b]:
                continue
            if abs(small[a] - small[b]).max() < NEAR * abs(full[a] - full[b]).max():
                a, b = sorted((a, b), key=self._things.__getitem__)
                pairs.setdefault((str(self._things[a]), str(self._things[b])), []).append((a, b))
        found = [self._confusion(tile_pairs, small) for tile_pairs in pairs.values()]
        return sorted(
            found, key=lambda c: (not c.matters, FLOOR not in c.things, -c.sightings, c.things)
        )

    def hides_headings(self, size: int, rescale: str) -> bool:
        """Whether players that differ only in where they face mostly look the same."""
        groups: dict[tuple[str, ...], list[bytes]] = {}
        for cell, thing in zip(self.cells, self._things, strict=True):
            if any(self._roles.get(name) == PLAYER for name in _names(cell)) and thing != BEAM:
                groups.setdefault(_names(cell), []).append(cell.pixels(size, rescale).tobytes())
        turned = [len(set(looks)) == 1 for looks in groups.values() if len(looks) > 1]
        return bool(turned) and sum(turned) >= len(turned) / 2

    def _confusion(self, pairs: list[tuple[int, int]], small: np.ndarray) -> Confusion:
        """Summarises two things' confused tile pairs. The less seen side counts as mistaken."""
        mistaken = min(
            int(self._sightings[list(set(side))].sum()) for side in zip(*pairs, strict=True)
        )
        example = max(sorted(pairs), key=lambda pair: self._sightings[list(pair)].min())
        totals = {
            tile: self._sightings[self._things == self._things[tile]].sum() for tile in example
        }
        a, b = sorted(
            example, key=lambda t: (self._things[t] == FLOOR, self._things[t] == WALL, totals[t])
        )
        things, exact = (
            (str(self._things[a]), str(self._things[b])),
            bool((small[a] == small[b]).all()),
        )
        return Confusion(
            things, mistaken, float(mistaken / totals[a]), exact, (self.cells[a], self.cells[b])
        )

    def _thing(self, cell: Cell) -> str:
        """Names the cell's topmost sprite that is not scenery. All players count as one thing."""
        names = _names(cell)
        if not self._roles:
            return names[-1] if names else FLOOR
        roles = [WALL if name == "OutOfBounds" else self._roles.get(name, BEAM) for name in names]
        for name, role in zip(names[::-1], roles[::-1], strict=True):
            if role not in (WALL, FLOOR):
                return name if role == "object" else role
        return WALL if WALL in roles else FLOOR


def _names(cell: Cell) -> tuple[str, ...]:
    return tuple(sprite.rpartition(".")[0] or sprite for sprite in cell.sprites)
