"""The teacher of fruit market."""

from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import Advice, MapView

_FRUITS = "apple", "banana"  # In the order of INVENTORY.
_COLOURS = "#c7372f", "#ffe135"  # Of their farmers.
_TIRED, _HUNGRY = 0.45, 0.85
_STOCK = 4  # With so much fruit, it looks for a buyer.


class Farmer(Teacher):
    """Harvests its own fruit, trades it at par, and eats what it gets."""

    suits = ("fruit_market__*",)
    observe = "INVENTORY", "MY_OFFER", "STAMINA", "HUNGER"

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        self._crop = _FRUITS.index(seat.role.removesuffix("_farmer"))
        sign = 1 if self._crop else -1
        self._offers = [f"offer_apple_{sign * n}+offer_banana_{-sign * n}" for n in (1, 2)]
        self._floor = self.board.placed("*tree", "river", "spawn_point")

    def advise(self, view: MapView) -> Advice:
        numbers, crop = view.numbers, self._crop
        stock, bought = numbers["INVENTORY"][crop], numbers["INVENTORY"][1 - crop]
        offered = -numbers["MY_OFFER"][crop]
        if bought:
            return (f"eat_{_FRUITS[1 - crop]}",)
        if stock and numbers["HUNGER"] > _HUNGRY:
            return (f"eat_{_FRUITS[crop]}",)
        if stock and not 0 < offered <= stock:
            return (self._offers[min(stock, 2) - 1],)
        # An offer of two does not match an offer of one, so it tries both while it rests.
        rest = self._offers[: max(1, min(stock, 2))]
        free, near = self._floor & ~view.seen("Avatar*"), self.board.near
        if numbers["STAMINA"] < _TIRED and numbers["HUNGER"] < _HUNGRY:
            ground = free & ~(tiring := view.seen("*Tree*", "water*"))
            return view.walk(ground, free) if tiring & view.here else rest
        if stock >= _STOCK and (buyers := near(view.seen(f"Avatar {_COLOURS[1 - crop]}*"), 3)):
            return rest if buyers & view.here else view.walk(buyers, free)
        if stock >= _STOCK:
            return view.patrol(self.board.near(self.board.placed("spawn_point"), 6), free)
        trees = view.seen(f"{_FRUITS[crop]}TreeHarvestable*")
        return view.walk(trees, free) or view.patrol(self._floor, free)
