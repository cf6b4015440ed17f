"""The teacher of allelopathic harvest."""

from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import MOVES, TURNS, Advice, MapView

_RED, _GREEN = 1, 2
_REACH = 3  # Of the beams.
_MEMORY = 0.98  # The share of a player's impression that lasts to the next step.
_MAJORITY = 3  # It plants green once it tends to see so many more green berries than red ones.
_GREEN_EPISODES = 0.5  # In this share of episodes, the partners plant green whatever others do.


class Planter(Teacher):
    """Eats ripe berries, and plants red unless green has taken over."""

    suits = ("allelopathic_harvest__*",)
    knows_place = False

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._insists = seat.is_partner_in(_GREEN_EPISODES)
        self._lead_of_green = 0.0

    def advise(self, view: MapView) -> Advice:
        if not (players := view.seen("*Avatar*")) & view.here:
            return ()
        red, green = (view.seen(f"*Berry_{colour}") for colour in (_RED, _GREEN))
        lead = green.bit_count() - red.bit_count()
        self._lead_of_green += (1 - _MEMORY) * (lead - self._lead_of_green)
        colour = _GREEN if self._insists or self._lead_of_green > _MAJORITY else _RED
        free = self.board.everywhere & ~players
        ripe = view.seen("RipeBerry_?")
        weeds = view.seen(f"UnripeBerry_[!{colour}]")
        if close := view.walk(ripe & self.board.near(view.here, 2), free):
            return close
        if weeds & view.beam(view.facing, free & ~view.seen("*Berry*"), _REACH, 0):
            return (f"fire_{colour}",)
        return view.walk(ripe, free) or (MOVES[:1] if view.ahead & free else TURNS[1:])
