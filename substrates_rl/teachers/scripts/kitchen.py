"""The teacher of kitchens that a row of counters divides."""

from substrates_rl.teachers.board import EAST, WEST, CellSet
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import MOVES, TURNS, Advice, MapView


class Cook(Teacher):
    """Stays on its side, and hands over the counters what is needed on the other."""

    suits = "collaborative_cooking__crowded", "collaborative_cooking__forced"

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        board = self.board
        self._counters, self._pots = board.placed("counter"), board.placed("cooking_pot")
        self._floor = floor = board.floor("counter", "cooking_pot", "*_dispenser", "delivery*")
        self._hatches = self._counters & board.moved(floor, EAST) & board.moved(floor, WEST)
        divide, _ = board.place_of(self._hatches)
        self._west = board.box(0, 0, divide, board.height)

    def advise(self, view: MapView) -> Advice:
        board = self.board
        self._view, self._free = view, self._floor & ~view.seen("Avatar*")
        self._side = self._west if view.here & self._west else ~self._west | self._hatches
        self._lying = {item: self.recall(view, item) for item in ("tomato", "dish", "soup")}
        self._bare = self._counters & ~sum(self._lying.values())
        self._full = self._pots & self.recall(view, "CookingPot")
        for item in self._lying:
            if view.seen(f"{item}_offset") & view.here:
                return self._carry(item) or (*MOVES, *TURNS)
        watch = self._pots & self._side | self._hatches
        return (
            self._fetch()
            or view.patrol(self._floor & board.near(watch, 2) & self._side, self._free)
            or MOVES
        )

    def _carry(self, item: str) -> Advice:
        places = {"tomato": self._pots, "dish": self._pots, "soup": self.board.placed("delivery*")}
        if not places[item] & self._side:
            return self._use(self._bare & self._hatches) or self._use(self._bare)
        wanting = {"tomato": self._pots & ~self._full, "dish": self._full, "soup": places[item]}
        if not wanting[item]:
            return self._use(self._bare & ~self._hatches)
        return self._use(wanting[item])

    def _fetch(self) -> Advice:
        placed, side, lying = self.board.placed, self._side, self._lying
        wanted = lying["soup"] if placed("delivery*") & side else 0
        if self._pots & side:
            needs_dish = self._full.bit_count() > self._view.seen("dish_offset").bit_count()
            dishes = lying["dish"] | placed("dish_dispenser")
            tomatoes = lying["tomato"] if self._pots & ~self._full else 0
            return (needs_dish and self._use(wanted | dishes)) or self._use(wanted | tomatoes)
        if wanted or (self._bare & self._hatches).bit_count() <= self._hatches.bit_count() // 2:
            return self._use(wanted)
        has_dishes = placed("dish_dispenser") & side
        is_dish_short = has_dishes and self._full and not lying["dish"] & self._hatches
        return self._use(placed("dish_dispenser" if is_dish_short else "tomato_dispenser"))

    def _use(self, places: CellSet) -> Advice:
        return self._view.use(places & self._side, self._free & self._side, "interact")
