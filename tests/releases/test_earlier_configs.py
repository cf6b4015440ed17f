"""The keys that earlier releases stored mean what they meant."""

from pathlib import Path

import pytest

import substrates_rl as srl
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
                "reward": ["prosocial", "event_bonus", "event_bonus_2"],
                "reward_options": {
                    "prosocial": {"mix": 0.5},
                    "event_bonus": BONUS,
                    "event_bonus_2": BONUS | {"shared": 1},
                },
            },
        ),
        (
            {"reward": "event_bonus", "reward_options": BONUS | {"mix": 0}},
            {"reward": ["event_bonus"], "reward_options": BONUS},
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
