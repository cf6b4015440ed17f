"""The teacher of commons harvest."""

from substrates_rl.teachers.board import each
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import TURNS, Advice, MapView

_SEEDS, _RADIUS = 3, 2  # Apples regrow fastest with so many others within this distance.


class Forager(Teacher):
    """Eats only apples that have enough others near them to grow back."""

    suits = ("commons_harvest__*",)

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._floor, self._orchard = self.board.floor("wall"), self.board.placed("apple")

    def advise(self, view: MapView) -> Advice:
        if not (players := view.seen("* facing *")) & view.here:
            return ()
        apples, near = view.seen("Apple"), self.board.near
        spare = sum(
            apple for apple in each(apples) if (near(apple, _RADIUS) & apples).bit_count() > _SEEDS
        )
        free = self._floor & ~players & ~apples | spare
        if advice := view.walk(spare, free):
            return advice
        return TURNS[1:] if near(view.here, 2) & self._orchard else view.travel(self._orchard, free)
