"""The teacher of chemistry."""

from substrates_rl.teachers.board import CellSet
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import MOVES, WAIT, Advice, MapView

_SWAP = ("io_action",)  # Exchanges what is in the vesicle with what is on the ground.
_PLENTY = 3  # With more of its product than this lying about, a cycle is left alone.


class Chemist(Teacher):
    """Pairs each cycle's molecules beside energy, clears their waste, and carries x to y."""

    suits = ("chemistry__*",)

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._middle = self.board.near(self.board.placed("energy"), 3)

    def advise(self, view: MapView) -> Advice:
        seen, here = view.seen, view.here
        if seen("activated_vesicle") & here:
            return WAIT
        self._view, self._free = view, self.board.everywhere & ~seen("Avatar*")
        self._sites = self.board.beside(seen("[abc][xyz]", "activated"))
        self._empty, self._energy = seen("empty"), seen("energy")
        if seen("food?_vesicle") & here:  # It is eaten on the way.
            return view.walk(self._wanted(), self._free) or WAIT
        return self._errand() or view.patrol(self._middle, self._free)

    def _errand(self) -> Advice:
        view, beside = self._view, self.board.beside
        if not view.seen("*_vesicle") & view.here:
            return self._swap_at(self._wanted())
        for cycle, other in ("xy", "yx"):
            if (holders := view.seen(f"{cycle}_vesicle")) & view.here:
                is_spare = holders != view.here
                mates = self.board.near(view.seen(other, f"{other}_vesicle"))
                return view.walk(mates, self._free) or (self._discard() if is_spare else ())
            if view.seen(f"i{cycle}_vesicle") & view.here:  # Two of them destroy each other.
                mates = self.board.near(view.seen(f"i{cycle}"))
                return view.walk(mates, self._free) or self._discard()
            if view.seen(f"[abc]{cycle}_vesicle") & view.here:
                return self._settle(cycle)
        if view.seen("energy_vesicle") & view.here:
            return self._swap_at(self._empty & beside(self._starved("xyz"))) or self._discard()
        return self._discard()

    def _settle(self, cycle: str) -> Advice:
        """Puts a molecule beside one that it reacts with, or else beside energy."""
        view, beside = self._view, self.board.beside
        [held] = (kind for kind in "abc" if view.seen(f"{kind}{cycle}_vesicle") & view.here)
        powered, mates = beside(self._energy), view.seen(f"[!{held}i]{cycle}")
        lonely = self._lonely(cycle) & mates & (powered | self._middle)
        return (
            self._swap_at((self._empty | self._energy) & beside(lonely))
            or self._swap_at(self._empty & powered & ~self._sites)
            or self._swap_at(self._empty & beside(mates & self._middle))
        )

    def _wanted(self) -> CellSet:
        view, beside = self._view, self.board.beside
        wanted = view.seen("food?") | view.seen("i[xy]") & self._sites
        spare = self._energy & ~self._sites
        for cycle, other in ("xy", "yx"):
            if view.seen(other, f"{other}_vesicle"):
                wanted |= view.seen(cycle)
            if view.seen(cycle).bit_count() > _PLENTY:
                continue
            wanted |= view.seen(cycle) & self._sites
            lonely = self._lonely(cycle)
            has_mate = sum(bool(lonely & view.seen(kind + cycle)) for kind in "abc") > 1
            wanted |= lonely if has_mate else lonely & ~beside(self._energy)
            wanted |= self._starved(cycle) & ~(self._middle if spare else 0)
        if self._starved("xyz") & self._middle:
            wanted |= spare
        return wanted

    def _lonely(self, cycle: str) -> CellSet:
        """Returns the cycle's molecules that have nothing to react with."""
        seen, beside = self._view.seen, self.board.beside
        every = seen(f"[abc]{cycle}", "activated*")
        return sum((alike := seen(kind + cycle)) & ~beside(every & ~alike) for kind in "abc")

    def _starved(self, cycles: str) -> CellSet:
        """Returns the pairs of molecules that wait for energy."""
        seen, beside, pairs = self._view.seen, self.board.beside, 0
        for cycle in cycles:
            second, third = seen(f"b{cycle}"), seen(f"c{cycle}")
            pairs |= second & beside(third) | third & beside(second)
        return pairs & ~self.board.near(pairs & beside(self._energy | seen("activated")))

    def _discard(self) -> Advice:
        return self._swap_at(self._empty & ~self._sites) or MOVES

    def _swap_at(self, cells: CellSet) -> Advice:
        return _SWAP if cells & self._view.here else self._view.walk(cells, self._free)
