import numpy as np
import pytest

from substrates_rl.config.league import PartnerStyle
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.leagues.diverse.preferences import (
    describe,
    draw_switch_rule,
)
from substrates_rl.leagues.partners import SwitchRule
from substrates_rl.rewards.social import is_harmed, others_rewards
from tests.helpers import ARENA, one_episode, random_actions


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
        episode = one_episode(substrate, seed=seed)
        for episode.actions[0] in random_actions(substrate, 300, seed=seed):
            episode.step()
            events = episode.batch.events
            for number, seat in zip(events.kind, events.seat, strict=True):
                kinds.add(kind := events.kinds[number].with_category)
                if kind == "coin_consumed:other":
                    assert episode.batch.rewards[0, 1 - seat] < 0
    assert expected <= kinds


def test_drawn_partners_have_every_favourite_and_every_rule():
    kinds = {"take:1": 900, "take:2": 900, "take:3": 900, "zap": 100}
    options, generator = PartnerStyle(specialists=1), np.random.default_rng(0)
    drawn = [draw_switch_rule(kinds, {}, options, generator) for _ in range(800)]
    favourites = {(1, -0.5, -0.5, 0), (-0.5, 1, -0.5, 0), (-0.5, -0.5, 1, 0)}
    assert {rule.first[1:5] for rule in drawn} == favourites | {(0, 0, 0, 1), (0, 0, 0, -1)}
    steady = [rule.first for rule in drawn if not rule.patience]
    assert np.mean([bool(liked[4]) for liked in steady]) == pytest.approx(0.1, abs=0.04)
    assert {(bool(rule.patience), bool(rule.switch_step)) for rule in drawn} == {
        (False, False),
        (True, False),
        (False, True),
    }
    assert not any(rule.first[0] or any(rule.first[5:]) for rule in drawn)


def test_without_events_partners_have_orientations():
    generator = np.random.default_rng(0)
    drawn = [draw_switch_rule({}, {}, PartnerStyle(specialists=1), generator) for _ in range(100)]
    assert {90 * rule.first[0] for rule in drawn} == {-45, 0, 60}


@pytest.mark.parametrize(("calm", "angry"), [((0, 1, -1), (0, -1, 1)), ((0, -1, 1), (2 / 3, 0, 0))])
def test_reciprocators_turn_from_what_helps_the_others_to_what_hurts_them(calm, angry):
    kinds = {"take:1": 9, "take:2": 9}
    benefits = {calm + (0,) * 21: 0.1, angry + (0,) * 21: -0.1}
    options, generator = PartnerStyle(reciprocators=1), np.random.default_rng(0)
    drawn = [draw_switch_rule(kinds, benefits, options, generator) for _ in range(100)]
    switches = [(rule.first[:3], rule.second[:3]) for rule in drawn]
    assert switches.count((calm, angry)) > 70
    assert (angry, calm) not in switches


def test_a_partner_is_named_by_its_conduct():
    kinds = ["take:1", "take:2", "zap"]
    switcher = SwitchRule((0, -1, 1, 0), (0, 0, 0, -1), 300)
    assert describe(switcher, kinds) == "+take:2, from step 300 -zap"
    assert (
        describe(SwitchRule((1,), (-0.5,), 0, 2, 100), kinds)
        == "90°, after harm 2 -45° for 100 steps"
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
