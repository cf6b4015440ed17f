import itertools
import types

import numpy as np
import pytest
from substrates_rl.config.shaping import ShapingSettings

import substrates_rl as srl
from substrates_rl.engine.catalogue import load_substrate, melting_pot_names
from substrates_rl.engine.events import EventAmounts, seat_events
from substrates_rl.planning.resolve import resolve
from substrates_rl.rewards.exploration import EpisodeShaping, refuse_idle_events
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import EXAMPLES, KITCHEN, TINY_FLAGS, random_actions, tiny_config

KEPT = 1 - 1 / 200  # Of a count, after one step.


def paid(settings, steps):
    """Each step gives its events and observations. The first gives those before any step."""
    episode = types.SimpleNamespace(rewards=np.zeros(2), steps=0)
    level = types.SimpleNamespace(observe_all=lambda key: np.array(steps[episode.steps][key]))
    shaping, bonuses = EpisodeShaping(ShapingSettings(**settings), episode, level), []
    for episode.steps in range(1, len(steps)):
        episode.raw_events = steps[episode.steps].get("events", [])
        bonuses.append(shaping.pay())
    return np.array(bonuses)


def mined(seat, ore):
    return "mining", [b"dict", b"player", np.array(seat + 1.0), b"ore_type", np.array(float(ore))]


ZAP = "zap", [b"dict", b"source", np.array(1.0), b"target", np.array(2.0)]


def test_hints_match_events_by_name_and_by_field():
    hints = {"mining": 1, "mining/ore_type:2": 10, "zap": {"target": -3}, "world.win": 100}
    events = [[mined(0, 1), mined(1, 2)], [ZAP], [("win", [b"dict"])]]
    bonuses = paid({"hints": hints}, [{}, *({"events": own} for own in events)])
    assert bonuses.tolist() == [[1, 11], [0, -3], [100, 100]]


def test_hints_can_be_shared_even_when_they_add_up_to_nothing():
    settings = {"hints": {"mining": 4, "zap": {"source": 2, "target": -2}}, "mix": 0.5}
    bonuses = paid(settings, [{}, {"events": [mined(0, 1)]}, {"events": [ZAP]}])
    assert bonuses.tolist() == [[3, 1], [1, -1]]


def test_novelty_falls_with_a_players_own_repeats_of_one_kind():
    events = [[mined(0, 1), ZAP], [mined(0, 1), mined(1, 1)], [mined(0, 2)]]
    bonuses = paid({"novelty": 2}, [{}, *({"events": own} for own in events)])
    np.testing.assert_allclose(bonuses, [[2, 0], [2 / (1 + KEPT), 2], [2, 0]])


def test_moves_are_paid_to_the_mover_and_a_respawn_is_no_move():
    places = [[0, 0], [1, 0], [0, 0], [1, 0], [1, 0], [4, 0]]
    steps = [{"POSITION": [own, [5, 0]]} for own in places]
    assert paid({"approach": 3}, steps).T.tolist() == [[3, -3, 3, 0, 0], [0] * 5]
    np.testing.assert_allclose(paid({"roaming": 1}, steps)[:, 0], [1, 1, (1 + KEPT**2) ** -2, 0, 0])


def test_stock_is_added_to_the_training_reward_and_fades():
    shaping = {"stock": [2, 0, 0], "until": 0.5, "remainder": 0.25}
    with probes.probe_trainer(probes.Counter, shaping=shaping, steps=256) as trainer:
        bonuses = []
        for _ in range(6):
            trainer.update()
            buffer = trainer.buffer
            [bonus] = np.unique(buffer["reward"] - buffer["vector"][..., 2] * buffer["action"])
            bonuses.append(bonus)
    assert bonuses == [2, 2, 2, 1.25, 0.5, 0.5]


def test_a_kitchen_pays_for_roaming_and_records_that_it_read_positions(cli):
    with Trainer(resolve(tiny_config(shaping={"roaming": 1}))) as trainer:
        line = trainer.update()
        assert trainer.buffer["reward"].max() == 1 and line["reward_per_step"] == 0
    flags = "--shaping-approach", 0.1, "--shaping-hints", "item_dropped_into_pot/item:tomato=1"
    assert cli("train", KITCHEN, *TINY_FLAGS, "--steps", 32, *flags, "--out", "run")[0] == 0
    assert srl.load_population("run").privileged_in_training == ("POSITION",)
    assert srl.Config.load("run/config.toml").shaping.hints == {
        "item_dropped_into_pot/item:tomato": 1
    }


@pytest.mark.parametrize(
    ("shaping", "message"),
    [
        ({"hints": {"item_dropped_in_pot": 1}}, "did you mean 'item_dropped_into_pot'"),
        ({"hints": {"item_dropped_into_pot/items:tomato": 1}}, "did you mean 'item'"),
        ({"hints": {"item_dropped_into_pot/tomato": 1}}, "EVENT/FIELD:VALUE"),
        ({"hints": {"item_dropped_into_pot": "much"}}, "shaping.hints = 'much'"),
        ({"stock": [1]}, "has no INVENTORY; leave stock out"),
    ],
)
def test_shaping_that_cannot_apply_is_refused(shaping, message):
    with pytest.raises(srl.InputError, match=message):
        resolve(tiny_config(shaping=shaping))


def test_stock_needs_a_number_for_each_item():
    with pytest.raises(srl.InputError, match="each of the 3 items"):
        probes.probe_trainer(probes.Counter, shaping={"stock": [1, 2]})


def refuse_idle(substrate, **settings):
    config = srl.Config(substrate=substrate, **settings)
    refuse_idle_events(config, load_substrate(substrate, config.substrate_options))


@pytest.mark.parametrize(
    ("substrate", "hint", "message"),
    [
        ("coop_mining", "mining/ore_type:7", "ore_type is 1 or 2"),
        ("coop_mining", "mining/player:0", "player is 1 or 2 or 3"),
        (KITCHEN, "item_dropped_into_pot/item:tomatoe", "item is tomato"),
        ("gift_refinements", "gift.gifter/source_type:4", "1 or 2 or 3"),
        ("gift_refinements", "gift.gifter/received_amount:many", "is a number"),
        ("hidden_agenda", "world.win/condition:tag", "impostor tag win"),
        ("daycare", "fruit_eaten/fruit_type:bananna", "did you mean 'banana'"),
        ("coins", "zap.source", "events are: coin_consumed"),
        ("allelopathic_harvest__open", "edible_consumed", "events are: eating"),
    ],
)
def test_a_hint_that_can_never_be_paid_is_refused(substrate, hint, message):
    with pytest.raises(srl.InputError, match=message):
        refuse_idle(substrate, shaping={"hints": {hint: 1}})


def test_so_is_an_event_bonus():
    with pytest.raises(srl.InputError, match=r"fading has 'zap\.source', which never occurs"):
        refuse_idle(
            "coins", reward="event_bonus", reward_options={"fading": {"zap": {"source": 1}}}
        )


@pytest.mark.parametrize(
    "name",
    ["coins", "coop_mining", "daycare", "boat_race__eight_races", str(EXAMPLES / "marsh.py")],
)
def test_whatever_occurs_in_play_may_have_a_hint(name):
    substrate, hints = load_substrate(name), {}
    level = substrate.level(substrate.default_roles)
    level.reset(77)
    for actions in random_actions(substrate, 250):
        level.step(actions)
        for kind, payload in level.events():
            for event, _ in seat_events([(kind, payload)]):
                for field, value in zip(payload[1::2], payload[2::2], strict=False):
                    text = value.decode() if isinstance(value, bytes) else float(value)
                    hints[f"{event}/{field.decode()}:{text}"] = 1
    assert hints
    refuse_idle(name, shaping={"hints": hints})


def test_a_value_may_occur_in_the_early_game_only():
    hints = {"hints": {"item_dropped_into_pot/item:dish": 1}}
    refuse_idle(KITCHEN, shaping=hints, early_options={"CookingPot.acceptedItems": ["dish"]})


def test_a_hints_number_matches_however_it_is_written():
    event = ("mining", [b"dict", b"player", np.array(1.0), b"ore_type", np.array(2.0)])
    assert list(EventAmounts({"mining/ore_type:2.0": 3}).of([event])) == [(3, 0)]


def test_the_shipped_recipes_have_no_idle_events():
    for substrate, recipe in itertools.product(melting_pot_names(), ("basic", "auto")):
        refuse_idle(substrate, recipe=recipe)
