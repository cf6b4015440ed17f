from collections import Counter

import pytest

from substrates_rl.config.league import PartnerStyle
from substrates_rl.leagues.diverse.bonuses import Bonuses, EventRates, Prices, SeatStep, Tally
from substrates_rl.leagues.diverse.preferences import PREFERENCES

STYLE = PartnerStyle(exploration_bonus=0.25, reward_bonus=2, event_bonus=3, bonus_decay=0.5)
PRICES = Prices(reward=10, events={"take": 4, "zap.target": 8})


def step(*events, seat=0, is_rewarded=False, angle=0):
    return SeatStep(seat, events, is_rewarded, angle)


def test_an_event_is_worth_a_typical_reward_or_less_if_it_is_commoner():
    rates, kinds = EventRates(), Counter({"take:1": 75, "take:2": 25, "rare": 1})
    rates.add([Tally(400, 4, 24.0, kinds), Tally(600, 16, 36.0)])
    assert rates.prices() == (3, pytest.approx({"take": 3 * 20 / 100, "rare": 3}))
    assert rates.counts() == {"rare": 2, "take:1": 101, "take:2": 101}


def test_events_have_a_price_before_any_reward_is_found():
    rates = EventRates()
    rates.add([Tally(20_000, kinds=Counter(take=40))])
    assert rates.prices() == (1, {"take": 0.25})


def test_kinds_keep_their_elements_and_those_beyond_the_last_have_only_a_price():
    rates = EventRates()
    rates.add([Tally(10, kinds=Counter("z"))])
    rates.add([Tally(10, kinds=Counter(f"a{n:02}" for n in range(30)))])
    assert (rates.kinds[:2], len(rates.kinds)) == (["z", "a00"], PREFERENCES - 1)
    assert rates.prices().events["a29"] > 0


def test_a_bonus_shrinks_until_that_seats_next_reward_and_a_fine_does_not():
    bonuses, liked, disliked = Bonuses(STYLE), ("take", 1), ("take", -0.5)
    steps = [step(liked), step(disliked), step(liked), step(disliked), step(liked, seat=1)]
    steps += [step(is_rewarded=True), step(liked), step(liked, seat=1)]
    assert [bonuses.pay(seat_step, PRICES, 1) for seat_step in steps] == [
        12,
        -6,
        6,
        -6,
        12,
        20,
        12,
        6,
    ]


@pytest.mark.parametrize(
    ("seat_step", "early", "late"),
    [
        (step(("take", 0)), 1, 0),
        (step(("zap.target", 0)), 0, 0),
        (step(("unpriced", 0)), 0, 0),
        (step(is_rewarded=True), 20, 20),
        (step(is_rewarded=True, angle=-0.5), 20, 20),
        (step(is_rewarded=True, angle=1 / 3), 10, 10),
        (step(is_rewarded=True, angle=1), 0, 0),
        (step(("take", -1), is_rewarded=True), 20 + 1 - 12, -12),
    ],
)
def test_exploration_ends_and_so_does_the_reward_bonus_where_it_would_outweigh_a_preference(
    seat_step, early, late
):
    assert [Bonuses(STYLE).pay(seat_step, PRICES, strength) for strength in (0, 1)] == [early, late]
