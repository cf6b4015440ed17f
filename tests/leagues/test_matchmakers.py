import collections

import numpy as np
import pytest

from substrates_rl.leagues.matchmakers import DiverseLeague, Hardest, League
from substrates_rl.leagues.partners import Partner, Record

BLIND = Partner("idle", "idle"), Partner("random", "random")
PAST = tuple(Partner(f"past {n}", "past", n, n) for n in range(4))


def draws(league, partners, count=3000):
    return [league.draw(partners, np.random.default_rng(seed)) for seed in range(count)]


def record(*rewards):
    result = Record()
    for reward in rewards:
        result = result.after(reward)
    return result


def test_the_learner_is_at_times_alone_and_at_times_everyone_in_any_seat():
    drawn = draws(League("abcde"), BLIND + PAST)
    learns = np.array([[partner is None for partner in seats] for seats in drawn])
    np.testing.assert_allclose(np.bincount(learns.sum(1)) / 3000, [0] + [0.2] * 5, atol=0.03)
    np.testing.assert_allclose(learns.mean(0), 0.6, atol=0.03)
    assert {len(set(seats) - {None}) for seats in drawn} == {0, 1, 2}


def test_partners_of_a_kind_share_its_weight():
    league = League("ab", self_play=0, idle=1, random=0, past=2)
    names = collections.Counter(p.name for seats in draws(league, BLIND + PAST) for p in seats if p)
    assert set(names) == {"idle", *(past.name for past in PAST)}
    assert (names["idle"], names["past 2"]) == pytest.approx((1000, 500), rel=0.1)


def test_a_pool_with_no_weight_gives_self_play():
    assert draws(League("ab", idle=0, random=0), BLIND, 20) == [[None, None]] * 20


def test_regret_is_the_best_three_less_the_last_eight():
    assert record(9, 9, 9).regret is None
    assert record(10, 8, 6, *[2] * 4, *[4] * 4).regret == 8 - 3


def test_the_hardest_are_drawn_by_their_regret_on_the_learners_side():
    easy, hard, harder = record(*[5] * 11), record(6, 6, 6, *[5] * 8), record(8, 8, 8, *[5] * 8)
    sides = [(easy, harder), (hard, easy), (harder, easy), (Record(), easy)]
    partners = [Partner(str(n), "diverse", 0, 0, None, *records) for n, records in enumerate(sides)]
    league = Hardest("abcd")
    np.testing.assert_allclose(
        league.weights(partners, 2), 1 / 16 + 0.75 * np.array([0, 1, 3, 3]) / 7
    )
    np.testing.assert_allclose(league.weights(partners, 3), 1 / 16 + 0.75 * np.array([1, 0, 0, 0]))
    assert league.weights(partners[1:], 3) == DiverseLeague("abcd").weights(partners[1:], 3)
