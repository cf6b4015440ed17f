import itertools

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.engine.catalogue import load_substrate, melting_pot_names
from substrates_rl.engine.events import EventKinds, seat_events
from substrates_rl.planning.admission import admit
from substrates_rl.planning.resolve import resolve
from substrates_rl.rewards.events import refuse_idle_events
from substrates_rl.rewards.hook import TermSpec
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import EXAMPLES, KITCHEN, TINY_FLAGS, random_actions, tiny_config

KEPT = 1 - 1 / 200  # Of a count, after one step.


def paid(term, steps):
    """Each step gives its events and observations. The first gives those before any step.

    They happen in the second of two environments, and the first must get nothing.
    """
    kinds, bonuses, zeros = EventKinds(True, term.event_fields or ()), [], np.zeros((2, 2), int)
    seen = [{key: np.array([steps[0][key], x[key]]) for key in term.observe} for x in steps]
    term.allocate(2, 2)
    term.restart([0, 1], seen[0])
    for time in range(1, len(steps)):
        events = kinds.events([(1, steps[time].get("events", []))], seats=2)
        step = srl.Transitions(1.0 * zeros, zeros, events, seen[time], zeros, np.full(2, time), 0)
        nothing, bonus = term.apply(step)
        assert not nothing.any()
        bonuses.append(bonus)
    return np.array(bonuses)


def mined(seat, ore):
    return "mining", [b"dict", b"player", np.array(seat + 1.0), b"ore_type", np.array(float(ore))]


ZAP = "zap", [b"dict", b"source", np.array(1.0), b"target", np.array(2.0)]


def test_bonuses_match_events_by_name_and_by_field():
    patterns = {"mining": 1, "mining/ore_type:2": 10, "zap": {"target": -3}, "world.win": 100}
    events = [[mined(0, 1), mined(1, 2)], [ZAP], [("win", [b"dict"])]]
    bonuses = paid(srl.EventBonus(2, patterns), [{}, *({"events": step} for step in events)])
    assert bonuses.tolist() == [[1, 11], [0, -3], [100, 100]]


def test_bonuses_can_be_shared_even_when_they_add_up_to_nothing():
    term = srl.EventBonus(2, {"mining": 4, "zap": {"source": 2, "target": -2}}, shared=0.5)
    bonuses = paid(term, [{}, {"events": [mined(0, 1)]}, {"events": [ZAP]}])
    assert bonuses.tolist() == [[3, 1], [1, -1]]


def test_novelty_falls_with_a_players_own_repeats_of_one_kind():
    events = [[mined(0, 1), ZAP], [mined(0, 1), mined(1, 1)], [mined(0, 2)]]
    bonuses = paid(srl.Novelty(2, 2), [{}, *({"events": step} for step in events)])
    np.testing.assert_allclose(bonuses, [[2, 0], [2 / (1 + KEPT), 2], [2, 0]])


def test_moves_are_paid_to_the_mover_and_a_respawn_is_no_move():
    places = [[0, 0], [1, 0], [0, 0], [1, 0], [1, 0], [4, 0]]
    steps = [{"POSITION": [place, [5, 0]]} for place in places]
    assert paid(srl.Approach(2, 3), steps).T.tolist() == [[3, -3, 3, 0, 0], [0] * 5]
    np.testing.assert_allclose(
        paid(srl.Roaming(2, 1), steps)[:, 0], [1, 1, (1 + KEPT**2) ** -2, 0, 0]
    )


def test_a_term_fades_and_its_sum_is_logged():
    options = {"worth": [2, 0, 0], "until": 0.5, "final_weight": 0.25}
    with probes.probe_trainer(
        probes.Counter, reward="stock", reward_options=options, steps=256
    ) as trainer:
        bonuses = []
        for _ in range(6):
            line, buffer = trainer.update(), trainer.buffer
            [bonus] = np.unique(buffer["reward"] - buffer["vector"][..., 2] * buffer["action"])
            assert line["reward_terms"] == {"stock": bonus}
            bonuses.append(bonus)
    assert bonuses == [2, 2, 2, 1.25, 0.5, 0.5]


class Doubling(srl.Reward):
    def __call__(self, step):
        return 2 * step.rewards


@pytest.mark.parametrize(("order", "stock"), [(["stock", Doubling], 2), ([Doubling, "stock"], 1)])
def test_terms_apply_in_order_and_add_up_to_the_training_return(order, stock):
    changes = {"reward_options": {"stock": {"worth": [1, 0, 0]}}, "rollout": {"steps": 44}}
    with probes.probe_trainer(probes.Counter, reward=order, **changes) as trainer:
        line = trainer.update()
    earned = line["reward_per_step"]
    assert earned > 0
    assert line["reward_terms"] == pytest.approx({"stock": 1, "Doubling": earned + stock - 1})
    assert line["training_return"] == pytest.approx(11 * (2 * earned + stock))


class InPlace(srl.BatchedReward):
    def __init__(self, agents, rows=None):
        super().__init__(agents)
        self.rows = rows

    def apply(self, steps):
        steps.rewards[:] += steps.steps[:, None]
        return steps.rewards[: self.rows]


def test_a_users_batched_term_may_work_in_place_and_is_checked():
    with probes.probe_trainer(probes.Counter, reward=InPlace, rollout={"steps": 44}) as trainer:
        line = trainer.update()
    assert line["reward_terms"] == {"InPlace": 6}
    assert line["training_return"] == pytest.approx(line["per_capita_return"] + 66)
    trainer = probes.probe_trainer(probes.Counter, reward=InPlace, reward_options={"rows": 1})
    with trainer, pytest.raises(srl.InputError, match="not 1 rows for 2 environments"):
        trainer.update()


class Halved(srl.EventBonus):
    def __call__(self, step):
        return super().__call__(step) / 2


class Patient(srl.Reward):
    def __init__(self, agents, **options):
        super().__init__(agents)
        self.until = options["until"]

    def __call__(self, step):
        return step.rewards + self.until


def test_a_built_in_term_can_be_subclassed_and_a_users_option_keeps_its_name():
    options = {"Halved": {"bonus": {"mining/ore_type:1": 2}}, "Patient": {"until": 7}}
    options["event_bonus_2"] = options["Halved"]
    changes = {"reward_options": options, "rollout": {"steps": 256}}
    config = tiny_config("coop_mining", reward=[Halved, "event_bonus_2", Patient], **changes)
    with Trainer(resolve(config)) as trainer:
        line = trainer.update()
    terms = line["reward_terms"]
    assert terms["event_bonus_2"] > 0
    assert terms["Halved"] == pytest.approx((terms["event_bonus_2"] - line["reward_per_step"]) / 2)
    assert terms["Patient"] == pytest.approx(7)


def test_a_kitchen_pays_for_roaming_and_records_that_it_read_positions(cli):
    with Trainer(resolve(tiny_config(reward="roaming", reward_options={"bonus": 1}))) as trainer:
        line = trainer.update()
        assert trainer.buffer["reward"].max() == 1 and line["reward_per_step"] == 0
    flags = ["--reward", "approach", "--reward", "event_bonus", "--reward-options"]
    flags += ["event_bonus.bonus.item_dropped_into_pot/item:tomato=1", "approach.until=1k"]
    assert cli("train", KITCHEN, *TINY_FLAGS, "--steps", 32, *flags, "--out", "run")[0] == 0
    assert srl.load_population("run").privileged_in_training == ("POSITION",)
    assert srl.Config.load("run/config.toml").reward_terms == [
        ("approach", {"until": "1k"}),
        ("event_bonus", {"bonus": {"item_dropped_into_pot/item:tomato": 1}}),
    ]


@pytest.mark.parametrize(
    ("reward", "options", "message"),
    [
        ("event_bonus", {"bonus": {"item_dropped_in_pot": 1}}, "mean 'item_dropped_into_pot'"),
        ("event_bonus", {"bonus": {"item_dropped_into_pot/items:tomato": 1}}, "mean 'item'"),
        ("event_bonus", {"bonus": {"item_dropped_into_pot/tomato": 1}}, "EVENT/FIELD:VALUE"),
        ("event_bonus", {"bonus": {"item_dropped_into_pot": "much"}}, "must give numbers"),
        ("stock", {"worth": [1]}, "INVENTORY"),
        ("novelty", {"bonus": "much"}, "must be a number"),
        ("novelty", {"until": -1}, "share of the budget"),
        ("novelty", {"final_weight": 0.5}, "no effect without `until`"),
        (["novelty", "novelty"], {}, "two rewards are called novelty"),
        (["novelty", "roaming"], {"roamin": {"bonus": 1}}, "roamin"),
    ],
)
def test_a_term_that_cannot_apply_is_refused_before_any_work(reward, options, message):
    with pytest.raises(srl.InputError, match=message):
        admit(resolve(tiny_config(reward=reward, reward_options=options)))


def test_stock_needs_a_number_for_each_item():
    with pytest.raises(srl.InputError, match="each of the 3 items"):
        probes.probe_trainer(probes.Counter, reward="stock", reward_options={"worth": [1, 2]})


def refuse_idle(substrate, patterns):
    game = load_substrate(substrate)
    refuse_idle_events("event_bonus", patterns, [game], game.default_roles)


@pytest.mark.parametrize(
    ("substrate", "pattern", "message"),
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
def test_a_bonus_that_can_never_be_paid_is_refused(substrate, pattern, message):
    with pytest.raises(srl.InputError, match=message):
        refuse_idle(substrate, [pattern])


def test_so_is_a_fading_bonus():
    config = tiny_config(
        "coins", reward="event_bonus", reward_options={"fading": {"zap.source": 1}}
    )
    with pytest.raises(srl.InputError, match=r"event_bonus has 'zap\.source', which never occurs"):
        admit(resolve(config))


@pytest.mark.parametrize(
    "name",
    ["coins", "coop_mining", "daycare", "boat_race__eight_races", str(EXAMPLES / "marsh.py")],
)
def test_whatever_occurs_in_play_may_have_a_bonus(name):
    substrate, patterns = load_substrate(name), {}
    level = substrate.level(substrate.default_roles)
    level.reset(77)
    for actions in random_actions(substrate, 250):
        level.step(actions)
        for kind, payload in level.events():
            for event, _ in seat_events([(kind, payload)]):
                for field, value in zip(payload[1::2], payload[2::2], strict=False):
                    text = value.decode() if isinstance(value, bytes) else float(value)
                    patterns[f"{event}/{field.decode()}:{text}"] = 1
    assert patterns
    refuse_idle(name, patterns)


def test_a_value_may_occur_in_the_early_game_only():
    bonus = {
        "reward": "event_bonus",
        "reward_options": {"bonus": {"item_dropped_into_pot/item:dish": 1}},
    }
    admit(resolve(tiny_config(**bonus, early_options={"CookingPot.acceptedItems": ["dish"]})))
    with pytest.raises(srl.InputError, match="never occurs"):
        admit(resolve(tiny_config(**bonus)))


def test_a_number_matches_however_it_is_written_and_in_any_field():
    term = srl.EventBonus(2, {"mining/ore_type:2.0": 3, "zap.source/target:2": 5})
    assert paid(term, [{}, {"events": [mined(1, 2), ZAP]}]).tolist() == [[5, 3]]


def test_the_shipped_recipes_have_no_idle_events():
    for substrate, recipe in itertools.product(melting_pot_names(), ("basic", "zoo")):
        for name, options in srl.Config(substrate=substrate, recipe=recipe).reward_terms:
            refuse_idle(substrate, TermSpec(name, options, 2).build().patterns)
