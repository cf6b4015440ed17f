import tomllib
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.planning.resolve import resolve
from tests.helpers import KITCHEN, REPOSITORY, tiny_config

CLEAN = 'substrate = "coins"\nsteps = 2_000_000\n\n[observation]\nrescale = "area"\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n").encode(),
        CLEAN.replace("2_000_000", "2e6").encode(),
        CLEAN.replace("2_000_000", '"2M"').encode(),
        CLEAN.replace("coins", "Coins").replace("area", "AREA").encode(),
    ],
)
def test_a_file_as_people_save_it_gives_the_same_run(data):
    Path("clean.toml").write_text(CLEAN)
    Path("saved.toml").write_bytes(data)
    assert (
        resolve(srl.Config.load("saved.toml")).config
        == resolve(srl.Config.load("clean.toml")).config
    )


def test_a_pasted_no_break_space_is_named():
    Path("saved.toml").write_text(CLEAN.replace("= ", "=\N{NO-BREAK SPACE}"))
    with pytest.raises(srl.InputError, match=r"line 1.*no-break spaces"):
        srl.Config.load("saved.toml")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"steps": 0}, "steps = 0: should be greater than 0"),
        ({"steps": 1.5}, "steps = 1.5"),
        ({"steps": True}, "whole number"),
        ({"seconds": float("nan")}, "finite"),
        ({"workers": 0}, "workers = 0"),
        ({"workers": 10**6}, "workers .* 1024"),
        ({"steps": "1e400"}, "steps = .* finite"),
        ({"steps": 10**30}, "steps = .* 100000000000"),
        ({"network": {"core_size": 2**20}}, "network.core_size .* 2048"),
        ({"network": {"mlp": [64, 10**9]}}, "network.mlp .* 8192"),
        ({"network": {"mlp": [-1]}}, "network.mlp .* greater than 0"),
        ({"ppo": {"epochs": 10**9}}, "ppo.epochs .* 1000"),
        ({"rollout": {"steps": 100}}, "rollout.steps = 96 or 128"),
        ({"envs": 4}, "did you mean 'rollout.envs'"),
        ({"lerning_rate": 1}, "did you mean 'ppo.learning_rate'"),
        ({"rollout": 4}, "rollout = 4"),
        ({"rollout": {"envs": 10**9}}, "rollout.envs .* 4096"),
        ({"ppo": {"epoch": 1}}, "did you mean 'ppo.epochs'"),
        ({"ppo": {"sequence_length": 24}}, "16 or 32"),
        ({"ppo": {"minibatches": 5}}, "4 or 8"),
        ({"observation": {"sprite_size": 3}}, "1, 2, 4, 8"),
    ],
)
def test_bad_values_are_named(values, message):
    with pytest.raises(srl.InputError, match=message):
        srl.Config(**values)


@pytest.mark.parametrize(
    ("size", "encoder"), [(8, "conv8x8"), (4, "patch"), (2, "patch"), (1, "conv3x3")]
)
def test_the_encoder_left_out_is_the_one_that_fits(size, encoder):
    assert resolve(tiny_config(observation={"sprite_size": size})).config.network.encoder == encoder


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("--encoder conv8x8 --sprite-size 1", "--encoder conv3x3"),
        ("--encoder conv8x8 --sprite-size 4", "--encoder patch"),
        ("--core lstn", "did you mean 'lstm'"),
        ("--encoder conv3x3", "--sprite-size 1"),
        ("--encoder layers --observe RGB", "--observe TURNED_LAYER"),
        ("--encoder conv8x8 --observe LAYER --allow-privileged", "--encoder layers"),
    ],
)
def test_a_senseless_pairing_is_refused_with_one_that_works(cli, flags, fix, tmp_path):
    status, _, error = cli("train", KITCHEN, *flags.split())
    assert (status, fix in error) == (2, True)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("class Mine: pass", "subclass of torch.nn.Module"),
        ("class Mien(nn.Module): pass", "did you mean 'Mien'"),
        ("class Mine(nn.Module): pass", r"Mine\(view\)"),
        ("class Mine(nn.Identity): pass", r"\[batch, features\].*flatten"),
        ("import no_such_module", "no_such_module"),
    ],
)
def test_a_users_encoder_that_breaks_the_contract_is_told_how(body, message):
    Path("mine.py").write_text(f"from torch import nn\n{body}")
    with pytest.raises((srl.InputError, srl.EncoderError), match=message):
        resolve(tiny_config(network={"encoder": "mine.py:Mine"}))


def test_an_encoder_without_weights_trains():
    Path("mine.py").write_text(
        "from torch import nn\nclass Mine(nn.Flatten):\n def __init__(self, v): super().__init__()"
    )
    assert len(srl.train(tiny_config(network={"encoder": "mine.py:Mine"})).metrics) == 2


def test_the_standard_job_names_every_field_that_it_uses():
    stored = tomllib.loads((REPOSITORY / "benchmarks/speed/standard_job.toml").read_text())
    unused = {
        **{"measures": [], "strangers": [], "advantage": "gae", "early_share": 0.7},
        **{f"{key}_options": {} for key in ("substrate", "algorithm", "advantage", "league")},
        **{"early_options": {}, "observe_reward": False, "origin_cost": 0, "origin_until": 10**6},
        "co_players": stored["co_players"] | {"weights": []},
        "network": stored["network"] | {"layer_norm": False},
        "ppo": stored["ppo"] | {"weight_decay": 0},
        "teaching": srl.Config().as_dict()["teaching"],
    }
    assert resolve(srl.Config(**stored)).config.as_dict() == stored | unused


def test_sac_takes_one_step_targets_unless_told_otherwise():
    sac = srl.Config(algorithm="sac", replay={"sequence_length": 2})
    assert (sac.as_dict()["replay"]["n_steps"], srl.Config(algorithm="dqn").replay.n_steps) == (
        1,
        5,
    )
    assert srl.Config(algorithm="sac", replay={"n_steps": 5}).replay.n_steps == 5
    assert srl.Config(algorithm="sac").replace(algorithm="td3").replay.n_steps == 5
