"""The teacher of the matrix games in which it pays to answer one's partner."""

import random

import numpy as np

from substrates_rl.teachers.board import CellSet
from substrates_rl.teachers.scripts.matrix_choice import BestResponse, Habit
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import MOVES, TURNS, Advice, MapView

_ENOUGH, _PLENTY = 5, 9  # It meets others with so many, and picks up more in view up to so many.
_COLUMN_ROLE = "stravinsky_fan"
_COLOURS = {"bach_fan": "Avatar #3264c8*", _COLUMN_ROLE: "Avatar #c86432*"}


class MatrixPlayer(Teacher):
    """Collects one resource and steps round the others, and then looks for a partner."""

    suits = "running_with_scissors_*", "*_coordination_*", "bach_or_stravinsky_*"
    observe = "INVENTORY", "INTERACTION_INVENTORIES"

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        row = np.array(seat.options["TheMatrix.matrix"])
        column = np.array(seat.options.get("TheMatrix.columnPlayerMatrix", row.T)).T
        payoffs, others = (column, row) if seat.role == _COLUMN_ROLE else (row, column)
        is_duel = len(seat.roles) == 2
        self._mind: BestResponse | Habit = BestResponse(payoffs, others, is_duel)
        self._enough, self._plenty = _ENOUGH, _PLENTY
        if seat.is_partner:  # All of an episode's partners have one habit.
            self._mind = Habit(payoffs, is_duel, random.Random(seat.seed))
            self._enough = self._plenty = seat.chance.randint(3, 8)
        self._played = 0
        self._sprites = [f"resource_class{kind + 1}_sprite" for kind in range(len(payoffs))]

    def advise(self, view: MapView) -> Advice:
        inventory, theirs = view.numbers["INTERACTION_INVENTORIES"]
        if inventory[0] > 0:
            self._mind.meet(np.divide(inventory, sum(inventory)), np.divide(theirs, sum(theirs)))
            self._played = inventory.index(max(inventory))
            self.forget()
        # Moves have no effect now. Naming the last choice, and then the next, trains the memory.
        if (busy := view.seen("ResultIndicator*")) & view.here:
            return (MOVES[self._played],)
        if not (players := view.seen("* facing *")) & view.here:
            return (MOVES[self._mind.choice],)
        # A learner that has begun on another resource is shown how to go on with that one.
        stock = list(view.numbers["INVENTORY"])
        stock[self._mind.choice] += 1.5
        choice = stock.index(max(stock))
        count = view.numbers["INVENTORY"][choice] - 1
        targets = view.seen("Ready") & ~view.here & ~view.seen(_COLOURS.get(self.seat.role, ""))
        return self._play(view, choice, count, players, targets & ~busy)

    def _play(
        self, view: MapView, choice: int, count: int, players: CellSet, targets: CellSet
    ) -> Advice:
        board, is_ready = self.board, count >= self._enough
        self.searched |= view.all
        by_kind = [self.recall(view, sprite) for sprite in self._sprites]
        wanted, resources = by_kind[choice], sum(by_kind)
        patches, every = board.placed(f"resource_class{choice + 1}"), board.placed("resource*")
        floor = board.everywhere & ~board.placed("wall") & ~players
        free = floor & ~(resources & ~wanted | every & ~patches & ~self.searched)
        return (
            (is_ready and view.aim(targets, floor & ~resources, "interact", 3, 1))
            or (count < self._plenty and view.walk(wanted, free))
            or (is_ready and view.travel(board.beside(targets) & ~view.here, free))
            or self.search(view, board.near(every if is_ready else patches) & free, free)
            or view.walk(board.beside(view.here), floor)
            or TURNS
        )
