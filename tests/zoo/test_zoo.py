import json
from pathlib import Path

import pytest
import safetensors.torch
import torch

import substrates_rl as srl
from substrates_rl import zoo
from substrates_rl.runs.checkpoint import load_checkpoint, write_agents
from tests.helpers import KITCHEN, TINY_FLAGS, tiny_config

NAME = f"zoo:{KITCHEN}"
pytestmark = pytest.mark.usefixtures("short_episodes")


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    network = {"encoder": "cells", "sharing": "role", "mlp": [32]}
    return srl.train(tiny_config(network=network, league="diverse"), tmp_path_factory.mktemp("run"))


@pytest.fixture(autouse=True)
def file(source, tmp_path_factory, monkeypatch):
    monkeypatch.setattr(zoo, "ZOO_FOLDER", tmp_path_factory.mktemp("zoo"))
    write_agents(path := zoo.ZOO_FOLDER / f"{KITCHEN}.safetensors", load_checkpoint(source.path))
    return path


def test_a_file_holds_the_playing_weights_in_half_precision(source, file):
    stored = safetensors.torch.load_file(file)
    assert {weight.dtype for weight in stored.values()} == {torch.float16}
    assert not any(name.startswith("league.") for name in stored)
    for name in (NAME, f" Zoo: {KITCHEN.upper()}", file):
        loaded = srl.load_population(name)
        assert torch.equal(loaded.weights, source.population.weights.half().float())
        assert (loaded.config, loaded.agent_steps) == (source.population.config, 64)


@pytest.mark.parametrize("name", [NAME, "zoo"])
def test_the_zoo_is_evaluated_as_a_run_is(cli, name):
    flags = "--scenario", "self_play", "--episodes", 1, "--workers", 1, "--json"
    result = json.loads(cli("evaluate", name, *flags)[1])
    assert (result["population"], result["official"]) == (NAME, True)
    assert [row["substrate"] for row in result["scenarios"]] == [KITCHEN]


@pytest.mark.filterwarnings("ignore:no reward has been seen")
def test_a_users_own_folder_called_zoo_comes_first():
    srl.train(tiny_config(), "zoo/mine")
    assert (
        srl.evaluate("zoo", "self_play", episodes=1, workers=1).runs[0]["population"] == "zoo/mine"
    )


def test_zoo_agents_fill_background_seats_and_are_strangers():
    scenario = srl.CustomScenario(substrate=KITCHEN, background=NAME)
    options = {"episodes": 1, "workers": 1}
    assert srl.evaluate("random", scenario, **options).rows()[1]["policy"].startswith(NAME)
    beside = srl.evaluate("random", "strangers", substrate=KITCHEN, strangers="zoo", **options)
    assert [row["name"] for row in beside.scenarios] == ["strangers_majority", "strangers_minority"]


def test_a_run_beside_zoo_agents_resumes_after_the_zoo_changes(file):
    config = tiny_config(co_players={"seats": [1], "policies": [NAME]}, steps=16)
    srl.train(config, "run")
    file.write_bytes(b"another release")
    assert srl.train({"steps": 32}, "run", resume=True).population.agent_steps == 32


def test_a_run_that_starts_from_the_zoo_takes_its_network(cli):
    flags = "--init-from", NAME, "--steps", 32, "--learning-rate", 1e-9
    assert cli("train", KITCHEN, *TINY_FLAGS, *flags, "--out", "run")[0] == 0
    started, origin = srl.load_population("run"), srl.load_population(NAME)
    assert (started.observation, len(set(started.networks))) == (origin.observation, 2)
    assert torch.allclose(started.weights, origin.weights, atol=1e-6)
    assert cli("train", "--resume", "--out", "run", "--steps", 64)[0] == 0
    with pytest.raises(srl.InputError, match="its weights do not fit"):
        srl.train(tiny_config(init_from=NAME, network={"mlp": [16]}), "other")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (NAME[:-1], f"did you mean '{KITCHEN}'"),
        (f"{NAME}@all", "keeps no earlier checkpoints"),
        ("zoo", "as zoo:SUBSTRATE"),
    ],
)
def test_a_wrong_name_gets_the_fix(cli, name, message):
    status, _, error = cli("watch", name, "--out", "a.gif")
    assert status == 2 and message in error and not Path("a.gif").exists()


@pytest.mark.parametrize("contents", [b"", safetensors.torch.save({"x": torch.zeros(1)})])
def test_another_kind_of_file_is_refused(contents):
    Path("other.safetensors").write_bytes(contents)
    with pytest.raises(srl.InputError, match="is no substrates-rl checkpoint"):
        srl.load_population("other.safetensors")
