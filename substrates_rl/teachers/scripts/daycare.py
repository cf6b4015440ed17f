"""The teacher of daycare."""

from substrates_rl.teachers.board import CellSet
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import TURNS, WAIT, Advice, MapView

_GRASP, _EAT = ("grasp",), ("eat",)
_TRIES = 4  # A child's grasp takes fruit from a shrub 3 times in 10, and never from a tree.


class Family(Teacher):
    """A child grasps at bananas, and a parent who is a partner picks them for it.

    A parent who learns gets no advice.
    """

    suits = ("daycare",)

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._floor = self.board.placed("ground")
        self._tries: dict[CellSet, int] = {}
        self._wanted: CellSet = 0
        self._faced = 0, 0  # The cell ahead of the child, at the last two steps.
        self._is_holding = False

    def advise(self, view: MapView) -> Advice:
        if not (players := view.seen("avatar*")) & view.here:
            return ()
        if self.seat.role == "child":
            return self._child(view, self._floor & ~players)
        return self._parent(view, players & ~view.here) if self.seat.is_partner else ()

    def _child(self, view: MapView, free: CellSet) -> Advice:
        loose = view.seen("bananaSprite")
        if view.numbers["ACTION"] == "grasp":  # Two grasps in a row count as one.
            self._tries[view.ahead] = (
                0 if loose & view.ahead else self._tries.get(view.ahead, 0) + 1
            )
            return _EAT
        if view.seen("appleSprite") & view.ahead and view.numbers["ACTION"] != "eat":
            return _EAT  # It may be holding that.
        growing = view.seen("bananaIn*")
        fresh = growing & ~sum(cell for cell, tries in self._tries.items() if tries >= _TRIES)
        if growing and not fresh and view.step % 50 == 0:
            self._tries = {}
        return view.use(loose or fresh, free, "grasp") or self.search(view, self._floor, free)

    def _parent(self, view: MapView, child: CellSet) -> Advice:
        free, growing = self._floor & ~child, view.seen("appleIn*")  # All fruit look like apples.
        has_grasped = view.numbers["ACTION"] == "grasp"
        if self._is_holding and view.seen("appleSprite") & view.ahead:
            if view.seen("*TreeSprite", "*ShrubSprite") & view.ahead or has_grasped:
                return TURNS[1:]  # Fruit can be put down only on bare ground.
            self._is_holding = False
            return _GRASP
        faced = sum(
            self.board.moved(view.seen(f"* facing {way}") & child, view.facing + turns)
            for turns, way in enumerate(("up", "right", "down", "left"))
        )
        self._wanted |= faced & self._faced[0] & self._faced[1]  # Fruit hides a grasp's hand.
        self._faced = self._faced[1], faced
        self._wanted &= growing | ~view.all
        advice = () if has_grasped else view.use(self._wanted, free, "grasp")
        self._is_holding = advice == _GRASP
        if advice or not child:
            return advice or TURNS[1:]
        return view.walk(self.board.near(child, 3) & ~self.board.near(child), free) or WAIT
