"""The teacher of gift refinements."""

from substrates_rl.teachers.board import CellSet
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import WAIT, Advice, MapView

_GIVE, _CONSUME = "refine_and_gift", ("consume_tokens",)
_REACH = 5  # Of the beam.
_WAITING = 8  # Steps that it stands still for a gift to come back.
_PATIENCE = 2  # It gives so many tokens before any has come back.
_SELFISH_EPISODES = 0.6  # In this share of episodes, the partners return nothing.


class Giver(Teacher):
    """Gives tokens away until they are fully refined, unless none of its first gifts comes back."""

    suits = ("gift_refinements",)
    observe = "INVENTORY", "READY_TO_SHOOT"

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._floor = self.board.floor("*wall*")
        self._is_selfish = seat.is_partner_in(_SELFISH_EPISODES)
        self._raw = self._given = self._waits_until = 0
        self._was_repaid = False

    def advise(self, view: MapView) -> Advice:
        raw, refined, finished = view.numbers["INVENTORY"]
        self._keep_account(view, raw, finished)
        trusts = self._was_repaid or self._given < _PATIENCE
        if finished or (refined and (self._is_selfish or not trusts)) or (raw and not trusts):
            return _CONSUME
        others = view.seen("* facing *") & ~view.here
        free, tokens = self._floor & ~others, view.seen("coin")
        if (raw or refined) and (giving := self._give(view, others, free)):
            return giving
        if view.step < self._waits_until:
            return WAIT
        return view.walk(tokens, free) or self.search(view, self._floor, free)

    def _keep_account(self, view: MapView, raw: int, finished: int) -> None:
        has_given = raw < self._raw and view.numbers["ACTION"] == _GIVE
        if has_given or finished:
            self._waits_until = view.step + _WAITING
        self._given += has_given
        self._was_repaid |= finished > 0
        self._raw = raw

    def _give(self, view: MapView, others: CellSet, free: CellSet) -> Advice:
        advice = view.aim(others, free, _GIVE, _REACH, 0)
        if advice == (_GIVE,) and view.numbers["READY_TO_SHOOT"] < 1:
            return WAIT
        return advice or view.walk(self.board.beside(others), free)
