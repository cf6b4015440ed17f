"""A setting does what it says, or is refused before any work."""

from pathlib import Path

import pytest

import substrates_rl as srl
from tests.helpers import KITCHEN, tiny_config

PLUGINS = """
import torch
from torch import nn
from torch.nn import functional
import substrates_rl as srl

class Encoder(nn.Module):
    def __init__(self, view):
        super().__init__()
        self.conv, self.layer = nn.Conv2d(3, 4, 8, 8), {layer}
    def forward(self, frames):
        x = self.layer(self.conv(frames).mean((2, 3)))
        return {result}

class Core(nn.Module):
    def __init__(self, inputs, size):
        super().__init__()
        self.linear, self.layer = nn.Linear(inputs, 4), {layer}
    def initial_state(self):
        return torch.zeros(1)
    def forward(self, x, state):
        x = self.layer(self.linear(x))
        return {result}, state
"""


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
@pytest.mark.parametrize("place", ["encoder", "core"])
@pytest.mark.parametrize(
    ("layer", "result", "message"),
    [
        ("nn.BatchNorm1d(4)", "x", "BatchNorm1d"),
        ("nn.Dropout(0.1)", "x", "Dropout"),
        ("nn.Identity()", "functional.dropout(x, 0.5, self.training)", "train\\(\\) mode"),
        ("nn.Identity()", "x + torch.rand_like(x)", "no random numbers"),
        ("nn.Identity()", "x - x.mean(0)", "each row"),
    ],
)
def test_train_refuses_what_check_refuses(algorithm, place, layer, result, message):
    Path("mine.py").write_text(PLUGINS.format(layer=layer, result=result))
    config = tiny_config(algorithm=algorithm, network={place: f"mine.py:{place.title()}"})
    for command in (srl.check, lambda config: srl.train(config, "run")):
        with pytest.raises(srl.InputError, match=message):
            command(config)
    assert not Path("run/config.toml").exists()


@pytest.mark.parametrize("algorithm", ["ppo", "dqn", "sac", "td3"])
def test_check_uses_the_configs_own_algorithm(algorithm, cli):
    Path("mine.py").write_text(PLUGINS.format(layer="nn.LayerNorm(4)", result="x"))
    flags = ["--algorithm", algorithm, "--encoder", "mine.py:Encoder"]
    status, output, error = cli("check", KITCHEN, *flags)
    assert status == 0, error
    assert algorithm in output.lower()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"strangers": [f"zoo:{KITCHEN}"]}, "strangers has no effect without evaluate_steps"),
        ({"algorithm": "dqn", "replay": {"warmup_steps": 64}}, "nothing would be learned"),
        ({"advantage": "alignment", "co_players": {"seats": [1]}}, "two seats that learn"),
        ({"network": {"mlp": [], "layer_norm": True}}, "layer_norm has no effect"),
        ({"early_share": 0.3}, "early_share has no effect"),
        ({"shaping": {"until": 0.3}}, "shaping.until has no effect"),
        ({"shaping": {"hints": {"item_dropped_into_pot/item:onion": 1}}}, "never occurs"),
        ({"league": "diverse", "league_options": {"partner_steps": 100}}, "never train"),
        ({"league": "diverse", "league_options": {"final_advice": 0.1}}, "final_advice has no"),
        (
            {"league": "past", "league_options": {"past": 0, "idle": 0, "random": 0}},
            "never get a partner",
        ),
        (
            {"early_options": {"episode_length": 9}, "substrate_options": {"episode_length": 9}},
            "repeats",
        ),
    ],
)
def test_a_setting_without_effect_is_refused(changes, message):
    with pytest.raises(srl.InputError, match=message):
        srl.train(tiny_config(**changes), "run")
    assert not Path("run/config.toml").exists()


def test_no_episode_is_self_play_when_snapshots_are_the_only_partners():
    options = {"self_play": 0, "idle": 0, "random": 0, "snapshot_steps": 96}
    changes = {"steps": 128, "substrate_options": {"episode_length": 4}}
    metrics = srl.train(tiny_config(league="past", league_options=options, **changes)).metrics
    assert list(metrics[0]["partner_returns"]) == ["past 0"]
    assert {line["learning_share"] for line in metrics} == {0.5}


def test_replace_changes_only_the_keys_that_it_names():
    config = tiny_config(reward="prosocial", reward_options={"mix": 0.3})
    changed = config.replace(ppo={"learning_rate": 1e-4})
    assert changed.ppo == config.ppo.replace(learning_rate=1e-4)
    assert changed.ppo.sequence_length == 4
    assert config.replace(reward_options={}).reward_options == {}


def test_more_steps_do_not_bring_back_the_easier_game_or_the_shaping():
    config = tiny_config(
        substrate_options={"episode_length": 8},
        early_options={"episode_length": 4},
        shaping={"roaming": 1.0, "until": 0.5, "remainder": 0},
        steps=128,
    )
    before = srl.train(config, "run").metrics
    after = srl.train({"steps": 1024}, "run", resume=True).metrics[len(before) :]
    assert before[0]["episode_length"] == 4
    assert before[0]["largest_reward"] > 0
    assert {(line["episode_length"], line["largest_reward"]) for line in after} == {(8, 0)}
