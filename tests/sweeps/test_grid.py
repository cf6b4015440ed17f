from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.sweeps import preflight
from substrates_rl.sweeps.grid import read_sweep
from tests.helpers import EXAMPLES
from tests.sweeps.files import sweep_file

LINKED = """
[sweep.grid]
ppo.learning_rate = [1e-3, 3e-4]
seed = [0, 1]
[sweep.variants]
big = {encoder = "conv8x8", sprite_size = 8}
small = {"network.encoder" = "conv3x3", observation.sprite_size = 1}
"""


def test_variants_are_linked_and_the_grid_is_crossed_with_seeds_slowest():
    _, trials = read_sweep(Path(sweep_file(LINKED)))
    configs = [trial.config for trial in trials]
    assert [
        (c.seed, c.ppo.learning_rate, c.network.encoder, c.observation.sprite_size) for c in configs
    ] == [
        (seed, rate, *pair)
        for seed in (0, 1)
        for rate in (1e-3, 3e-4)
        for pair in (("conv8x8", 8), ("conv3x3", 1))
    ]
    assert {c.ppo.sequence_length for c in configs} == {4}


def test_a_plugins_options_can_be_swept():
    text = "[sweep.grid]\nreward = ['prosocial']\nreward_options.mix = [0, 0.5]"
    _, trials = read_sweep(Path(sweep_file(text)))
    assert [trial.config.reward_options for trial in trials] == [{"mix": 0}, {"mix": 0.5}]


def test_folders_keep_their_names_when_the_grid_grows():
    names = [
        {trial.name for trial in read_sweep(Path(sweep_file(text)))[1]}
        for text in (LINKED, LINKED.replace("[0, 1]", "[5, 0, 1]"))
    ]
    assert (len(names[0]), len(names[1]), names[0] < names[1]) == (8, 12, True)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no [sweep] table"),
        ("[sweep.grid]\nlerning_rate = [1]", "did you mean 'ppo.learning_rate'"),
        ("[sweep]\nseed = [1, 2]", "did you mean 'sweep."),
        ("[sweep.grid]\nseed = 3", "must be a list"),
        ("[sweep.grid]\nseed = [1, 1]", "are the same"),
        ("[sweep.grid]\nepochs = [1, 0]", "trial 1 (epochs=0): ppo.epochs = 0"),
        ("[sweep.grid]\nsprite_size = [8, 1]\nencoder = ['conv8x8']", "--encoder conv3x3"),
        ("[sweep.grid]\nsubstrate = ['coins', 'coinz']", "did you mean 'coins'"),
        ("[sweep.grid]\nencoder = ['layers']", "--allow-privileged"),
        ("[sweep.grid]\nseed = [1]\n[sweep.variants.a]\nseed = 2", "keep one"),
        ("[sweep]\nscenarios = ['territory__open_2']", "no trial trains on territory__open"),
        ("[sweep]\nscenarios = 'collaborative_cooking__cramped_0'", "fetch bots"),
        (
            "[sweep.grid]\n"
            + "\n".join(f"{k} = {list(range(1, 1001))}" for k in ("seed", "epochs", "clip")),
            "1,000,000,000 trials",
        ),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_sweep_is_refused_before_any_work(cli, text, message):
    status, _, error = cli("sweep", sweep_file(text))
    assert (status, message in error, error.count("\n")) == (2, True, 1), error
    assert not Path("runs").exists()


def test_train_points_a_sweep_file_to_sweep(cli):
    assert "substrates-rl sweep" in cli("train", "--config", sweep_file(LINKED))[2]


def test_a_thousand_trials_are_checked_with_one_job_for_each_network(monkeypatch):
    built, build = [], preflight.resolve
    monkeypatch.setattr(
        preflight, "resolve", lambda *args, **more: built.append(0) or build(*args, **more)
    )
    file = sweep_file(LINKED.replace("[0, 1]", str(list(range(250)))))
    assert (len(srl.sweep(file, dry_run=True).trials), len(built)) == (1000, 2)
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "file",
    [p for p in sorted(EXAMPLES.glob("*.toml")) if "[sweep" in p.read_text()],
    ids=lambda p: p.name,
)
def test_the_examples_are_sound(file):
    assert len(srl.sweep(file, dry_run=True).trials) >= 6
