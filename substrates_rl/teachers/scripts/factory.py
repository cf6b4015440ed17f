"""The teacher of factory commons."""

from substrates_rl.teachers.board import EAST, NORTH, SOUTH, CellSet, each
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import MOVES, TURNS, WAIT, Advice, MapView

_TIRED = 0.45  # Below this stamina, moves are slow.
_APPROACH = 2  # A player with a cube within so many steps of a machine is about to feed it.
_SHOVE = ("hold+shove_1",)  # The engine pays for a landing apple again with each part.


class FactoryWorker(Teacher):
    """Takes cubes to a machine that gives them back, and eats the apples.

    A machine that is fed while another works takes that one's products, so all use one machine.
    A partner has a machine of its own, which may be one that keeps the cubes.
    """

    suits = ("factory_commons__*",)
    observe = ("STAMINA",)

    def __init__(self, seat: SeatBriefing) -> None:
        super().__init__(seat)
        placed, near = self.board.placed, self.board.near
        self._any_mouths = placed("hopper_mouth")
        self._mouths = self._any_mouths & near(placed("dispenser_indicator_cube_apple"), 2)
        self._usual = list(each(self._mouths))[1]
        if seat.is_partner:
            self._usual = seat.chance.choice(list(each(self._any_mouths)))
        self._floor = self.board.floor("*wall*", "hopper_*", "dispenser_body")
        self._is_holding, self._here, self._landings = False, 0, 0

    def advise(self, view: MapView) -> Advice:
        advice, last = self._work(view), view.numbers["ACTION"]
        if view.here == self._here and last in MOVES and last in advice:  # The cube is caught.
            advice = (*MOVES, *TURNS)
        self._here = view.here
        return WAIT if view.numbers["STAMINA"] < _TIRED and set(advice) & set(MOVES) else advice

    def _work(self, view: MapView) -> Advice:
        near, moved = self.board.near, self.board.moved
        others = view.seen("* facing *", "*Grappled*") & ~view.here
        free, cubes = self._floor & ~others, view.seen("blue_cube")
        busy = view.seen("hopper_mouth_clos*", "blue_cube_drop_*")
        is_holding = self._holds(view, cubes)
        # An apple lands two cells below its belt, a few steps after the cube has landed above it.
        belts = moved(busy, EAST) & ~moved(cubes, NORTH) | view.seen("*_dispensing_*")
        landings = moved(moved(belts, SOUTH), SOUTH)
        recent, self._landings = self._landings | landings, landings
        if recent & view.here:
            return _SHOVE
        apples = landings | view.seen("apple")
        if is_holding:
            free &= ~moved(cubes & ~view.ahead, view.facing + 2)
            mouths = busy & self._mouths or self._usual
            return (
                view.walk(apples & near(view.here, 3), free)
                or view.use(mouths, free, "noop")
                or WAIT
            )
        # It waits for the apple of a machine that another player is about to feed.
        carriers = others & near(cubes | view.seen("hand_?"))
        fed = self._any_mouths & near(carriers, _APPROACH)
        spots = moved(moved(moved(fed, EAST), SOUTH), SOUTH) & free
        if spots & view.here:  # Its beam would hold the other player, unless it points away.
            return view.turn([EAST]) or _SHOVE
        # A cube that stays where it landed blocks the next, which is then lost.
        loose = ~near(others) | self.board.placed("floor_marking_top")
        return (
            view.walk(apples, free)
            or view.walk(spots, free)
            or view.use(cubes & loose & ~self._mouths, free, "grasp")
            or view.travel(near(carriers, 3), free)
            or view.patrol(near(self._any_mouths, 3) & self._floor, free)
        )

    def _holds(self, view: MapView, cubes: CellSet) -> bool:
        """The hand shows only after a step without a move, so a grasp has to be remembered."""
        hands = view.seen("hand_?")
        was_holding = self._is_holding or bool(hands & view.ahead)
        is_toggled = view.numbers["ACTION"] == "grasp"
        self._is_holding = bool((cubes | hands) & view.ahead) and was_holding != is_toggled
        return self._is_holding
