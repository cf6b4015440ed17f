import numpy as np
import pytest

from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.events import event_kinds
from substrates_rl.leagues.partners import Conduct
from substrates_rl.leagues.preferences import (
    PREFERENCES,
    EventRates,
    Tally,
    describe,
    draw_conduct,
    is_harmed,
    others_rewards,
)
from substrates_rl.players.episode import Episode
from tests.helpers import ARENA, random_actions


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("coins", {"coin_consumed:own", "coin_consumed:other"}),
        (ARENA, {"collected_resource:1", "collected_resource:2", "interaction.row"}),
    ],
)
def test_kinds_of_events_come_from_the_engine(name, expected):
    substrate, kinds = load_substrate(name), set()
    for seed in range(2):
        episode = Episode(substrate, substrate.default_roles, [1], seed)
        for episode.actions in random_actions(substrate, 300, seed=seed):
            episode.step()
            for kind, seat in event_kinds(episode.raw_events):
                kinds.add(kind)
                if kind == "coin_consumed:other":
                    assert episode.rewards[1 - seat] < 0
    assert expected <= kinds


def test_an_event_pays_by_its_rarity_in_units_of_the_substrates_reward():
    rates, options = EventRates(), DiverseOptions(curiosity=0.25, taste=0.5)
    events = {"take:1": 100, "take:2": 25, "zap.target": 50, "rare": 1}
    rates.add([Tally(400, 4, 24.0, events), Tally(600, 16, 36.0, {})])  # A reward of 0.06 a step.
    assert rates.kinds == ["rare", "take:1", "take:2", "zap.target"]
    prices = {"rare": 0.06 * 200, "take:1": 0.06 / 0.2, "take:2": 0.06 / 0.05}
    for element, (kind, price) in enumerate(prices.items(), 1):
        assert rates.bonuses(options)[kind] == pytest.approx((price / 4, price / 2, element))
    assert rates.bonuses(options)["zap.target"] == pytest.approx((0, 0.6, 4))


def test_kinds_keep_their_elements_and_those_beyond_the_last_have_no_taste():
    rates = EventRates()
    rates.add([Tally(10, 0, 0.0, {"z": 1})])
    rates.add([Tally(10, 0, 0.0, {f"a{n:02}": 1 for n in range(30)})])
    assert (rates.kinds[:2], len(rates.kinds)) == (["z", "a00"], PREFERENCES - 1)
    last = rates.bonuses(DiverseOptions())["a29"]
    assert last.base > 0 == last.taste


def test_drawn_partners_have_every_favourite_and_every_temper():
    kinds, generator = ["take:1", "take:2", "take:3", "zap"], np.random.default_rng(0)
    drawn = [draw_conduct(kinds, DiverseOptions(), generator) for _ in range(300)]
    likings = {own.first[1:4] for own in drawn}
    assert likings == {(0, 0, 0), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)}
    assert {(bool(own.patience), bool(own.switch_step)) for own in drawn} == {
        (False, False),
        (True, False),
        (False, True),
    }
    assert not any(any(own.first[5:]) for own in drawn)


def test_a_partner_is_named_by_its_conduct():
    kinds = ["take:1", "take:2", "zap"]
    assert describe(Conduct((0.5, -1, 1, -1), ()), kinds) == "45° +take:2 -zap"
    assert (
        describe(Conduct((1,), (-0.5,), 0, 2, 100), kinds) == "90°, after harm 2 -45° for 100 steps"
    )


def test_others_rewards_are_those_of_the_meeting_or_of_everyone():
    np.testing.assert_allclose(others_rewards(np.array([1.0, 5, 0, 0])), [5, 1, 2, 2])
    np.testing.assert_allclose(others_rewards(np.array([3.0, 0, 0, 0])), [0, 1, 1, 1])


@pytest.mark.parametrize(
    ("rewards", "harmed"),
    [([1, -2], [0, 1]), ([1, 0], [0, 0]), ([0.5, 4.5], [1, 0]), ([2.5, 3], [0, 0])],
)
def test_harm_is_a_loss_or_the_short_end_of_a_meeting(rewards, harmed):
    assert is_harmed(np.array(rewards)).tolist() == harmed
