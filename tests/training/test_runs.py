import json
import signal
import subprocess
import sys
import time
import tomllib
from pathlib import Path

import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import substrates_rl as srl
from substrates_rl.runs.checkpoint import checkpoint_paths, load_checkpoint
from substrates_rl.runs.folder import lock_folder
from substrates_rl.runs.metrics_log import read_metrics
from substrates_rl.runtime import processes
from tests.helpers import ARENA, KITCHEN, TINY_FLAGS, python, tiny_config, without_timings


def same_run(first, second):
    same_weights = torch.equal(first.population.weights, second.population.weights)
    return same_weights and without_timings(first.metrics) == without_timings(second.metrics)


def test_a_runs_folder(arena_run):
    config = tomllib.loads((arena_run.path / "config.toml").read_text())
    assert (config["network"]["encoder"], len(config["roles"])) == ("conv8x8", 8)
    assert config["observation"]["observe"][0] == "RGB"
    [line] = arena_run.metrics
    assert (line["agent_steps"], line["env_steps"], line["per_capita_return"]) == (128, 16, None)
    stages = ("engine", "adapters", "acting", "learning", "waiting")
    assert sum(line[f"{stage}_seconds"] for stage in stages) == pytest.approx(line["seconds"])
    [event] = EventAccumulator(str(arena_run.path)).Reload().Scalars("entropy")
    assert (event.step, event.value) == (128, pytest.approx(line["entropy"]))


def test_the_stored_config_repeats_the_run_and_another_seed_does_not(kitchen_run):
    config = srl.Config.load(kitchen_run.path / "config.toml")
    assert same_run(srl.train(config), kitchen_run)
    assert not same_run(srl.train(config.replace(seed=1)), kitchen_run)


@pytest.mark.parametrize(
    ("workers", "changes"),
    [
        (
            2,
            {
                "substrate": "coins",
                "rollout": {"envs": 3, "steps": 400},
                "ppo": {"sequence_length": 20},
                "steps": 4800,
            },
        ),
        (
            3,
            {
                "substrate": ARENA,
                "network": {"sharing": "all"},
                "observation": {"sprite_size": 1},
                "steps": 384,
            },
        ),
        (5, {"rollout": {"envs": 4, "steps": 128}, "ppo": {"minibatches": 1}, "steps": 2048}),
        (3, {"rollout": {"envs": 4}, "network": {"sharing": "role", "core": "gru"}, "steps": 192}),
        (3, {"recipe": "cooking", "rollout": {"envs": 3, "episode_steps": 20}, "steps": 96}),
    ],
)
def test_any_number_of_workers_gives_the_same_bits(workers, changes, monkeypatch):
    if workers == 2:
        monkeypatch.setattr(processes, "can_fork", lambda: False)
    alone, together = (srl.train(tiny_config(workers=n, **changes)) for n in (1, workers))
    assert same_run(alone, together)
    assert alone.config.substrate != "coins" or any(line["episodes"] for line in alone.metrics)


def test_an_existing_run_is_never_overwritten(kitchen_run):
    before = {path: path.read_bytes() for path in kitchen_run.path.glob("*.*")}
    with pytest.raises(srl.InputError, match="--resume"):
        srl.train(tiny_config(), kitchen_run.path)
    assert before == {path: path.read_bytes() for path in kitchen_run.path.glob("*.*")}


def test_two_runs_cannot_write_one_folder():
    with lock_folder(Path("run")):
        result = python("import substrates_rl as s; s.train(s.Config(substrate='coins'), 'run')")
    assert "another run is writing" in result.stderr


def test_resuming_keeps_the_learners_state_and_plays_new_episodes(cli):
    assert (
        cli("train", KITCHEN, *TINY_FLAGS, "--steps", 64, "--out", "run", "--core", "gru")[0] == 0
    )
    before = load_checkpoint(Path("run"))
    with Path("run/metrics.jsonl").open("a") as file:  # As if killed before the next checkpoint.
        file.write(json.dumps({"agent_steps": 96}) + '\n{"agent_st')
    assert cli("train", "--resume", "--out", "run", "--steps", 64)[0] == 0
    untouched = load_checkpoint(Path("run"))
    torch.testing.assert_close(untouched.weights, before.weights, rtol=0, atol=0)
    torch.testing.assert_close(untouched.learner, before.learner, rtol=0, atol=0)
    assert cli("train", "--resume", "--out", "run", "--steps", 128)[0] == 0
    metrics = read_metrics(Path("run"))
    assert [line["agent_steps"] for line in metrics] == [32, 64, 96, 128]
    assert sorted(seconds := [line["seconds"] for line in metrics]) == seconds
    assert min(load_checkpoint(Path("run")).episodes_started) > max(before.episodes_started)
    assert len(checkpoint_paths(Path("run"))) == 2


def test_resuming_with_another_config_names_the_field(kitchen_run):
    with pytest.raises(srl.InputError, match=r"ppo\.epochs = 3: the run has 2"):
        srl.train(srl.Config(ppo={"epochs": 3}), kitchen_run.path, resume=True)


def test_seconds_bound_a_run():
    *earlier, last = srl.train(tiny_config(steps=None, seconds=0.2)).metrics
    assert all(line["seconds"] < 0.2 for line in earlier)
    assert last["seconds"] >= 0.2


def test_a_nan_stops_the_run_and_spares_the_checkpoint():
    config = tiny_config(ppo={"learning_rate": 1e30}, steps=1000, checkpoint_seconds=0)
    with pytest.raises(srl.RunError, match="not finite"):
        srl.train(config, "run")
    assert srl.load_population("run").weights.isfinite().all()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_a_run_that_resumes_and_no_process(number, cli):
    flags = [KITCHEN, *TINY_FLAGS, "--workers", "2", "--out", "run"]
    process = subprocess.Popen([sys.executable, "-m", "substrates_rl", "train", *flags])
    while len(read_metrics(Path("run"))) < 3:
        assert process.poll() is None
        time.sleep(0.05)
    workers = psutil.Process(process.pid).children()
    process.send_signal(number)
    status, logged = process.wait(), read_metrics(Path("run"))[-1]["agent_steps"]
    if number != signal.SIGKILL:
        assert (status, load_checkpoint(Path("run")).agent_steps) == (130, logged)
    survivors = psutil.wait_procs(workers, timeout=3)[1]
    assert len(workers) == 2
    assert all(worker.status() == psutil.STATUS_ZOMBIE for worker in survivors)
    assert cli("train", "--resume", "--out", "run", "--steps", logged + 32, "--workers", 1)[0] == 0
    steps = [line["agent_steps"] for line in read_metrics(Path("run"))]
    assert steps == list(range(32, logged + 33, 32))


class Empty(Exception):
    def __len__(self):
        return 0


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(), Empty()], ids=repr)
def test_whatever_a_callback_raises_the_run_is_saved_first(error):
    def stop(line):
        raise error

    with pytest.raises(type(error)):
        srl.train(tiny_config(), "run", callbacks=[stop])
    assert srl.load_population("run").agent_steps == 32


def test_flags_of_a_resumed_run_are_read_against_its_stored_config(cli):
    srl.train(tiny_config(algorithm="sac", reward="prosocial", reward_options={"mix": 0.5}), "run")
    flags = (
        "--learning-rate 5e-4 --replay-capacity 2000 --sequence-length 4 --reward-options mix=0.5"
    )
    for command in ("plan", "train"):
        status, _, error = cli(command, "--resume", "--out", "run", "--steps", 96, *flags.split())
        assert status == 0, error
    assert srl.load_population("run").agent_steps == 96
    assert "sac.gamma = 0.5" in cli("train", "--resume", "--out", "run", "--gamma", 0.5)[2]


def test_a_folder_with_only_a_schedulers_log_holds_no_run():
    Path("run").mkdir()
    Path("run/slurm-1.out").write_text("starting")
    with pytest.warns(UserWarning, match="starts anew"):
        assert srl.train(tiny_config(), "run", resume=True).metrics[-1]["agent_steps"] == 64
    Path("other").mkdir()
    with pytest.warns(UserWarning, match="starts anew"):
        planned = srl.plan({"recipe": "coins", "out": "other"}, resume=True)
    assert planned.config.substrate == "coins"
