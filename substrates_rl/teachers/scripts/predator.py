"""The teacher of predators."""

from substrates_rl.teachers.board import each
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import WAIT, Advice, MapView

_RESTED, _SPRINT = 0.8, 4  # Below this stamina, it chases only prey within so many steps.
_HERD_RADIUS = 3


class Predator(Teacher):
    """Chases prey that have no herd to defend them, and otherwise rests. Prey get no advice."""

    suits = ("predator_prey__*",)
    observe = ("STAMINA",)

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._floor = self.board.floor("*wall*", "fill", "safe_grass*")
        self._floor &= ~self.board.placed("safe_grass*")

    def advise(self, view: MapView) -> Advice:
        hunters, near = view.seen("avatarSprite facing *"), self.board.near
        if self.seat.role != "predator" or not hunters & view.here:
            return ()
        prey = view.seen("avatar*Sprite[0-9]*")
        alert, targets = prey & ~view.seen("*Bite*", "*Sit*", "*PrepToEat*"), 0
        for animal in each(prey & near(self._floor)):
            around = near(animal, _HERD_RADIUS)
            if (alert & around).bit_count() <= (hunters & around | view.here).bit_count():
                targets |= animal
        free = self._floor & ~prey & ~hunters
        if view.numbers["STAMINA"] < _RESTED:
            return view.use(targets & near(view.here, _SPRINT), free, "interact") or WAIT
        return view.use(targets, free, "interact") or view.patrol(self._floor, free)
