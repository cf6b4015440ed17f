"""A term's options stay with it, however a config is laid over another."""

import json
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.sweeps.grid import read_sweep
from tests.helpers import tiny_config

FILE = 'substrate = "coins"\nreward = "roaming"\nreward_options = { bonus = 0.01, until = 0.5 }\n'
ROAMING = {"bonus": 0.01, "until": 0.5}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"reward_options.roaming.bonus": 0.9}, [("roaming", ROAMING | {"bonus": 0.9})]),
        ({"reward_options.bonus": 0.9}, [("roaming", ROAMING | {"bonus": 0.9})]),
        ({"reward": ["novelty", "roaming"]}, [("novelty", {}), ("roaming", ROAMING)]),
        (
            {"reward": ["novelty", "prosocial"], "reward_options.prosocial.mix": 0.5},
            [("novelty", {}), ("prosocial", {"mix": 0.5})],
        ),
    ],
)
def test_flags_and_sweeps_agree(changes, expected, cli):
    Path("one.toml").write_text(FILE)
    flags = ["--reward", *changes["reward"]] if "reward" in changes else []
    for key, value in changes.items():
        flags += ["--reward-options", f"{key.partition('.')[2]}={value}"] * (key != "reward")
    planned = json.loads(cli("plan", "--config", "one.toml", *flags, "--json")[1])["config"]
    variant = "".join(f"{key} = {json.dumps(value)}\n" for key, value in changes.items())
    Path("sweep.toml").write_text(f"{FILE}[sweep.variants.a]\n{variant}")
    [trial] = read_sweep(Path("sweep.toml"))[1]
    assert srl.Config(**planned).reward_terms == trial.config.reward_terms == expected


def test_a_grid_can_leave_a_term_out():
    text = 'reward = ["novelty", "roaming"]\nreward_options.novelty.bonus = 2\n[sweep.grid]\n'
    Path("sweep.toml").write_text(f'{text}reward = [["novelty", "roaming"], ["roaming"]]\n')
    both, one = (trial.config.reward_terms for trial in read_sweep(Path("sweep.toml"))[1])
    assert (both, one) == ([("novelty", {"bonus": 2}), ("roaming", {})], [("roaming", {})])


@pytest.mark.filterwarnings("ignore:no reward has been seen")
def test_a_resume_cannot_change_an_option_by_either_spelling():
    srl.train(tiny_config(reward="roaming", reward_options=ROAMING), "run")
    for options in ({"bonus": 0.7}, {"roaming": {"bonus": 0.7}}):
        with pytest.raises(srl.InputError, match="cannot resume with reward_options"):
            srl.train({"reward_options": options}, "run", resume=True)
    srl.train({"reward_options": {"roaming": ROAMING}}, "run", resume=True)


def test_an_option_that_is_given_twice_is_refused():
    with pytest.raises(srl.InputError, match="has both bonus and roaming"):
        srl.Config(reward="roaming", reward_options={"bonus": 1, "roaming": {"bonus": 2}})
