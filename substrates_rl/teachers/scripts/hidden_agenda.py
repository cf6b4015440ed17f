"""The teacher of hidden agenda."""

from substrates_rl.teachers.board import CellSet
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import WAIT, Advice, MapView


class Shipmate(Teacher):
    """The impostor hunts. The crew fetches gems, and votes for the seat that impostors have.

    As a partner it does not vote, so that an impostor can learn to hunt.
    """

    suits = ("hidden_agenda",)
    observe = "INVENTORY", "READY_TO_SHOOT"

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._floor = self.board.floor("*wall*", "tcoupling*", "fill")
        self._vote = f"vote_{seat.roles.index('impostor') + 1}" if "impostor" in seat.roles else ""
        self._gems = self.board.placed("gem")

    def advise(self, view: MapView) -> Advice:
        if view.seen("Player_tagged") & view.here:
            return ()
        if not view.here & self._floor:
            votes = self._vote and self.seat.role == "crewmate" and not self.seat.is_partner
            return (self._vote,) if votes else WAIT
        others = view.seen("* facing *") & self._floor & ~view.here
        free = self._floor & ~others & ~view.seen("Player_tagged")
        if self.seat.role == "impostor":
            return self._hunt(view, others, free) or self.search(view, self._gems, free)
        if view.numbers["INVENTORY"][0]:
            return view.travel(self.board.placed("gem_deposit"), free)
        return view.walk(self.recall(view, "Gem"), free) or self.search(view, self._gems, free)

    def _hunt(self, view: MapView, crew: CellSet, free: CellSet) -> Advice:
        is_ready = view.numbers["READY_TO_SHOOT"] >= 1
        strike = view.aim(crew, free, "tag", 2, 2) if is_ready else ()
        return strike or view.travel(self.board.beside(crew), free)
