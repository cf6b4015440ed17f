"""The interface of a scripted teacher."""

import abc
import random
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

from substrates_rl.teachers.board import Board, CellSet
from substrates_rl.teachers.view import Advice, MapView


class SeatBriefing(NamedTuple):
    """What a teacher is given about its seat as an episode begins."""

    board: Board
    options: Mapping[str, Any]  # The game's parameters.
    roles: tuple[str, ...]  # Of all the seats.
    seed: int  # The episode's.
    chance: random.Random
    role: str
    is_partner: bool  # The teacher plays this seat itself, and may play it in a style of its own.

    def is_partner_in(self, share: float) -> bool:
        """True for all of an episode's partners at once, in this share of episodes."""
        return self.is_partner and random.Random(self.seed).random() < share


class Teacher(abc.ABC):
    """Advises one seat for one episode. Its learner acts, and need not follow the advice.

    Advice should depend only on what the learner can see, remember or know of the map. Otherwise
    the learner can only guess it, and learns to act at random.
    """

    suits: ClassVar[tuple[str, ...]]  # Patterns of substrates' names.
    observe: ClassVar[tuple[str, ...]] = ()
    # If not, its player always seems to face north in the middle of the map, which suits a torus.
    knows_place: ClassVar[bool] = True

    def __init__(self, seat: SeatBriefing) -> None:
        self.seat, self.board = seat, seat.board
        self._remembered: dict[str, CellSet] = {}
        self.searched: CellSet = 0

    @abc.abstractmethod
    def advise(self, view: MapView) -> Advice:
        """It is called at every step."""

    def recall(self, view: MapView, pattern: str) -> CellSet:
        """Returns the cells that had a matching label when they were last seen by this call."""
        before = self._remembered.get(pattern, 0) & ~view.all
        self._remembered[pattern] = cells = before | view.seen(pattern)
        return cells

    def search(self, view: MapView, places: CellSet, free: CellSet) -> Advice:
        """Goes to the nearest place that it has not searched, and starts again after the last."""
        self.searched |= view.all
        if not places & ~self.searched:
            self.searched = view.all
        return view.travel(places & ~self.searched, free)

    def forget(self) -> None:
        self._remembered, self.searched = {}, 0
