"""The keys that earlier releases stored mean what they meant."""

from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.runs.migrations.recipes import Reading, reading_of
from substrates_rl.sweeps.grid import read_sweep

FINAL = {"final_learning_rate": 1e-4}
BONUS = {"bonus": {"zap.source": 1}}


@pytest.mark.parametrize(
    ("earlier", "today"),
    [
        (
            {"shaping": {"novelty": 0.3}},
            {"reward": "novelty", "reward_options": {"bonus": 0.3, "until": 0.8}},
        ),
        (
            {"reward": "prosocial", "shaping": {"stock": [1, 2], "until": 0.5, "remainder": 0.2}},
            {
                "reward": ["prosocial", "stock"],
                "reward_options": {"stock": {"worth": [1, 2], "until": 0.5, "final_weight": 0.2}},
            },
        ),
        (
            {
                "reward": "event_bonus",
                "reward_options": BONUS | {"mix": 0.5},
                "shaping": {"hints": {"zap": {"source": 1}}, "mix": 1, "remainder": 1},
            },
            {
                "reward": ["event_bonus", "event_bonus_2"],
                "reward_options": {
                    "event_bonus": BONUS | {"mix": 0.5},
                    "event_bonus_2": BONUS | {"shared": 1, "until": 0.8, "final_weight": 1},
                },
            },
        ),
        ({"ppo": FINAL | {"anneal_share": 1}}, {"ppo": FINAL}),
        ({"ppo": FINAL | {"anneal_share": 0.5}}, {"ppo": FINAL | {"anneal_steps": 0.5}}),
        ({"ppo": FINAL | {"anneal_seconds": 90}}, {"ppo": FINAL | {"anneal_steps": "90s"}}),
        (
            {"league": "diverse", "league_options": {"zeal": 0, "partner_share": 0.3}},
            {
                "league": "diverse",
                "league_options": {"partner_steps": 0.3, "style": {"reward_bonus": 0}},
            },
        ),
    ],
)
def test_an_earlier_config_equals_todays_and_stays_so_when_it_is_stored(earlier, today):
    config = srl.Config(**earlier)
    assert config == srl.Config(**today)
    Path("config.toml").write_text(config.as_toml())
    assert srl.Config.load("config.toml") == config


def test_a_sweep_over_earlier_keys_keeps_its_trials_names():
    Path("s.toml").write_text("[sweep.grid]\nshaping.novelty = [0, 0.3]\n")
    _, trials = read_sweep(Path("s.toml"))
    assert [trial.config.reward for trial in trials] == [None, "novelty"]
    assert [trial.name for trial in trials] == ["novelty=0-2fa44468", "novelty=0.3-926b5bb3"]


def zoo(substrate, **values):
    return srl.Config(substrate=substrate, recipe="zoo", **values)


def test_earlier_keys_change_what_stands_for_them_in_a_recipe():
    assert zoo("daycare", shaping={"novelty": 0}).reward is None
    assert zoo("daycare", shaping={"novelty": 0.7}).reward_options == {"bonus": 0.7, "until": 0.6}
    mining = zoo("coop_mining", shaping={"until": 0.3}).reward_terms
    assert [options.get("until") for _, options in mining] == [None, 0.3, 0.3]
    [(_, rowing)] = zoo(
        "boat_race__eight_races", shaping={"hints": {"player_rowed": 9}}
    ).reward_terms
    assert (sorted(rowing["bonus"].values()), rowing["final_weight"]) == ([3, 3, 9], 0.3)
    duel = zoo("chicken_in_the_matrix__repeated", league_options={"partner_share": 0.2, "zeal": 1})
    assert duel.league_options["partner_steps"] == 0.2
    assert duel.league_options["style"]["bonus_decay"] == 0.7


def test_and_in_a_config_that_is_replaced():
    config = srl.Config(shaping={"hints": {"zap.source": 1}}, ppo=FINAL | {"anneal_share": 0.5})
    assert config.replace(shaping={"hints": {"zap.source": 2}}).reward_options["bonus"] == {
        "zap.source": 2
    }
    assert config.replace(shaping={}).reward is None
    assert config.replace(ppo={"anneal_share": 0.9}).ppo.anneal_steps == 0.9


@pytest.mark.parametrize("style", ["nonsense", 3])
def test_a_style_is_checked_beside_an_earlier_key(style):
    with pytest.raises(srl.InputError, match="style"):
        srl.Config(league="diverse", league_options={"tastes": 0.3, "style": style})


def test_a_reward_kept_a_recipes_shaping_when_an_earlier_release_read_it():
    values = {"substrate": "daycare", "recipe": "auto", "reward": "prosocial"}
    stored = zoo("daycare", reward=["prosocial", "novelty"])
    assert srl.Config(**reading_of(values, stored).of(values)) == stored
    assert reading_of(values, srl.Config(**values)) == Reading()
