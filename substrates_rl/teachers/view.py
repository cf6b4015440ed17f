"""What a teacher knows at one step: its player's labels, placed on the map."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.config.guard import CELLS
from substrates_rl.teachers.board import DIRECTIONS, NORTH, Board, CellSet, matches

Advice: TypeAlias = Sequence[str]  # The names of equally good actions. Empty if there is no advice.
MOVES = "forward", "step_right", "backward", "step_left"  # By quarter turns to the right.
TURNS = "turn_left", "turn_right"
WAIT = ("noop",)
_TURNING = (), ("turn_right",), TURNS, ("turn_left",)


class Sight:
    """Turns a substrate's CELLS into views. A *stack* is a cell's three labels as one number."""

    def __init__(self, adapter: Adapter) -> None:
        self.board, self._names = Board(adapter.substrate), adapter.cell_names
        self._digits = len(self._names) ** np.arange(3)
        rows, columns = np.indices(adapter.specs[CELLS].shape[:2]).reshape(2, -1)
        self._ahead, self._right = adapter.own_cell[0] - rows, columns - adapter.own_cell[1]
        self._labels: dict[int, set[str]] = {}  # Of the stacks that have been seen.
        self._cell = functools.cache(self.board.cell)  # So that all the lists share their ints.
        self._cells = functools.cache(self._under_view)
        self._matching: dict[tuple[str, ...], set[int]] = {}

    def stacks(self, labels: np.ndarray) -> np.ndarray:
        return labels @ self._digits

    def placed(self, stacks: list[int], x: int, y: int, facing: int) -> dict[int, CellSet]:
        """Returns the map's cells that have each of a view's stacks."""
        found = dict.fromkeys(stacks, 0)
        for stack, cell in zip(stacks, self._cells(x, y, facing), strict=True):
            found[stack] |= cell
        for stack in found.keys() - self._labels.keys():
            labels = stack // self._digits % len(self._names)
            self._labels[stack] = names = {self._names[label] for label in labels}
            for patterns, known in self._matching.items():
                known.update([stack] * matches(names, patterns))
        return found

    def matching(self, patterns: tuple[str, ...]) -> set[int]:
        """Returns the stacks seen so far that have a label which matches."""
        if (found := self._matching.get(patterns)) is None:
            found = {stack for stack, names in self._labels.items() if matches(names, patterns)}
            self._matching[patterns] = found
        return found

    def _under_view(self, x: int, y: int, facing: int) -> list[CellSet]:
        """Lists the map's cell under each cell of the view."""
        right, down = self._right, -self._ahead
        for _ in range(facing):
            right, down = -down, right
        return list(map(self._cell, (x + right).tolist(), (y + down).tolist()))


class MapView:
    """One seat's view, placed on the map.

    Attributes:
        numbers: The seat's POSITION, ORIENTATION and last ACTION, and its teacher's `observe`.
        step: Steps since the episode began.
    """

    def __init__(
        self, sight: Sight, stacks: list[int], numbers: Mapping[str, Any], step: int
    ) -> None:
        self.board, self.numbers, self.step = sight.board, numbers, step
        x, y = numbers.get("POSITION") or (self.board.width // 2, self.board.height // 2)
        self.facing = numbers.get("ORIENTATION", NORTH)
        self.here = self.board.cell(x, y)
        self.ahead = self.board.moved(self.here, self.facing)
        self._by_stack, self._matching = sight.placed(stacks, x, y, self.facing), sight.matching

    def seen(self, *patterns: str) -> CellSet:
        """Returns the cells in view that have a label which matches."""
        by_stack = self._by_stack
        return sum(map(by_stack.__getitem__, self._matching(patterns).intersection(by_stack)))

    @functools.cached_property
    def all(self) -> CellSet:
        """The cells in view."""
        return sum(self._by_stack.values())

    def walk(self, goals: CellSet, free: CellSet) -> Advice:
        """Steps towards the nearest goal without turning, and waits there."""
        if goals & self.here:
            return WAIT
        return [MOVES[way - self.facing] for way in self.board.ways(self.here, goals, free)]

    def travel(self, goals: CellSet, free: CellSet) -> Advice:
        """As `walk`, but faces the way that it goes, to see what is there."""
        if goals & self.here:
            return WAIT
        ways = self.board.ways(self.here, goals, free)
        return MOVES[:1] if self.facing in ways else self.turn(ways)

    def patrol(self, region: CellSet, free: CellSet) -> Advice:
        """Goes to a region, and then straight on until it has to turn."""
        if not region & self.here:
            return self.travel(region, free)
        return MOVES[:1] if self.ahead & region & free else TURNS[1:]

    def use(self, goals: CellSet, free: CellSet, action: str) -> Advice:
        """Goes up to the nearest goal, faces it, and takes the action."""
        if goals & self.ahead:
            return (action,)
        ways = [way for way in DIRECTIONS if self.board.moved(self.here, way) & goals]
        return self.turn(ways) or self.walk(self.board.beside(goals), free)

    def aim(
        self, targets: CellSet, clear: CellSet, action: str, length: int, radius: int
    ) -> Advice:
        """Fires a beam that passes `clear` cells if it would hit, or turns so that it would."""
        if not targets & self.board.near(self.here, length):
            return ()
        hits = [way for way in DIRECTIONS if self.beam(way, clear, length, radius) & targets]
        return (action,) if self.facing in hits else self.turn(hits)

    def beam(self, direction: int, clear: CellSet, length: int, radius: int) -> CellSet:
        """Returns the cells that a beam reaches. Its outer rays start beside the player."""
        moved, reached = self.board.moved, 0
        rays = [(self.here, length)]
        for side in (direction - 1, direction + 1):
            start = self.here
            for offset in range(1, radius + 1):
                reached |= (start := moved(start, side))
                rays.append((start := start & clear, length - offset))
        for cell, steps in rays:
            for _ in range(steps):
                reached |= (cell := moved(cell, direction))
                cell &= clear
        return reached

    def turn(self, directions: Sequence[int]) -> Advice:
        """Turns towards the nearest of these directions."""
        turns = [_TURNING[way - self.facing] for way in directions]
        return min(turns, key=len, default=())
