"""A result says what went into it, and a run's folder is enough to repeat the run."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.runs.provenance import Provenance
from tests.helpers import KITCHEN, TINY_FLAGS, tiny_config

BRIEF = {"episodes": 1, "workers": 1, "substrate_options": {"episode_length": 5}}
ENCODER = """
from torch import nn
from study.sizes import WIDTH

class Mine(nn.Sequential):
    def __init__(self, view):
        super().__init__(nn.Conv2d(3, WIDTH, 8, 8), nn.ReLU(), nn.Flatten())
"""
GAME = """
from meltingpot.configs.substrates import collaborative_cooking__cramped as base

build = base.build

def get_config():
    return base.get_config()
"""


def provenance_of(population, **more):
    return srl.evaluate(population, "self_play", **BRIEF, **more).variants[0]["provenance"]


def weights_of(run):
    return srl.load_population(run, trust=list(Path().rglob("*.py"))).weights_sha256


def test_a_plain_run_has_no_aids(kitchen_run):
    record = srl.load_population(kitchen_run).provenance
    assert (record.aids(), record.origin, record.inherited_steps) == ([], (), 0)
    assert record.versions["substrates-rl"] == srl.__version__


def test_aids_and_steps_are_inherited_through_starts_and_exports(cli):
    zoo = srl.load_population(f"zoo:{KITCHEN}")
    srl.train(
        tiny_config(init_from=f"zoo:{KITCHEN}", league="past", league_options={"idle": 1}), "a"
    )
    srl.train(tiny_config(init_from="a", reward="prosocial"), "b")
    srl.export("b", "exported")
    first = srl.load_population("a").agent_steps
    for population in ("b", "exported/policy.py:make", srl.load_population("b").policies):
        record = provenance_of(population, substrate=KITCHEN)
        assert record["origin"] == ["a", f"zoo:{KITCHEN}"]
        assert record["inherited_steps"] == zoo.agent_steps + first
        assert "past" in record["leagues"]
        assert set(record["reward_terms"]) == {"prosocial", *zoo.provenance.reward_terms}
    flags = ["--scenario", "self_play", "--episodes", 1, "--workers", 1]
    table = cli("evaluate", "b", *flags, "--substrate-options", "episode_length=5")[1]
    assert f"zoo:{KITCHEN}" in table
    assert "prosocial" in table
    assert f"zoo:{KITCHEN}" in srl.report("b", "report.html").read_text()


@pytest.mark.parametrize("way", ["run:first", "exported/policy.py:make", "init_from"])
def test_the_mark_for_official_bots_is_passed_on(way, bots):
    chef = {"seats": [1], "policies": [f"{KITCHEN}__chef_0"], "bots": str(bots)}
    srl.export(srl.train(tiny_config(co_players=chef), "first"), "exported")
    changes = {"co_players": {"seats": [1], "policies": [way]}}
    second = srl.train(tiny_config(**{"init_from": "first"} if way == "init_from" else changes))
    assert provenance_of(second)["trained_with_bots"]
    assert "OFFICIAL BOTS" in (second.path / "config.toml").read_text()


def test_the_command_is_stored_without_its_secrets(monkeypatch):
    words = "--api-key k1 --token=k2 hub.passwd=k3 --from https://me:k4@host/k5 --seed 7"
    monkeypatch.setattr(sys, "argv", ["study.py", *words.split()])
    assert Provenance().stamped().command == (
        "python study.py --api-key ... --token=... hub.passwd=... --from https://host/... --seed 7"
    )


def test_a_trial_keeps_its_sweeps_file_and_command(monkeypatch):
    text = tiny_config().as_toml() + "\n[sweep]\nscenarios = []\n"
    Path("study.toml").write_text(text)
    monkeypatch.setattr(sys, "argv", ["substrates-rl", "sweep", "study.toml"])
    [trial] = Path(srl.sweep("study.toml")).glob("trials/*")
    assert (trial / "sweep.toml").read_text() == text
    stored = json.loads((trial / "provenance.json").read_text())
    assert stored["command"] == "substrates-rl sweep study.toml"


@pytest.mark.parametrize("fate", ["edited", "deleted"])
def test_a_runs_config_repeats_it_whatever_became_of_its_code(fate, cli):
    Path("study/nets").mkdir(parents=True)
    Path("study/sizes.py").write_text("WIDTH = 4")
    Path("study/nets/mine.py").write_text(ENCODER)
    Path("study/game.py").write_text(GAME)
    flags = ["--encoder", "study/nets/mine.py:Mine", "--steps", 64, *TINY_FLAGS]
    assert cli("train", "study/game.py", *flags, "--out", "old")[0] == 0
    weights = weights_of("old")
    if fate == "edited":
        Path("study/sizes.py").write_text("WIDTH = 5")
    else:
        shutil.rmtree("study")
    Path("old").rename("moved")
    status, _, error = cli("train", "--config", "moved/config.toml", "--out", "new")
    assert status == 0, error
    assert "using the run's copy" in error
    assert weights_of("new") == weights


def test_a_runs_config_repeats_it_after_its_origin_and_co_player_trained_on(cli):
    srl.train(tiny_config(), "first")
    partner = {"seats": [1], "policies": ["run:first"]}
    srl.train(tiny_config(init_from="first", co_players=partner, seed=1), "old")
    srl.train({"steps": 128}, "first", resume=True)
    assert cli("train", "--config", "old/config.toml", "--out", "new")[0] == 0
    assert weights_of("new") == weights_of("old")
    assert srl.load_population("new").provenance.origin == ("first",)
