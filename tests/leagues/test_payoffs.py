import pytest

from substrates_rl.leagues.diverse.bonuses import Tally
from substrates_rl.leagues.diverse.payoffs import Payoffs

ROCK, PAPER, RARE = (1.0,), (2.0,), (3.0,)


def payoffs(table):
    """`table` gives (steps, reward) by one's own preferences and the other's."""
    together, earned = ({pair: sums[n] for pair, sums in table.items()} for n in (0, 1))
    measured = Payoffs()
    measured.add([Tally(together=together), Tally(earned=earned)])
    return Payoffs(measured.state())


def test_a_benefit_is_the_others_excess_reward_and_is_doubted_if_seldom_seen():
    table = {(ROCK, ROCK): (20_000, 1000), (PAPER, ROCK): (25_000, 8000)}
    table |= {(ROCK, PAPER): (50_000, 0), (ROCK, RARE): (5000, 1000)}
    # The mean is 0.1 a step. Each excess is spread over its own steps and 20,000 more.
    excesses = {ROCK: 4500 / 65_000, PAPER: -5000 / 70_000, RARE: 500 / 25_000}
    assert payoffs(table).benefits() == pytest.approx(excesses)


def test_a_best_response_earns_most_for_each_step_and_is_not_one_lucky_meeting():
    table = {(ROCK, ROCK): (90_000, 900), (PAPER, ROCK): (9000, 450), (RARE, ROCK): (100, 10)}
    table |= {(ROCK, PAPER): (9000, -450), (PAPER, PAPER): (9000, 0)}
    assert payoffs(table).best_responses() == {ROCK: PAPER, PAPER: PAPER}
