"""Weights & Biases, with the real client. conftest.py keeps it offline."""

import json
import shutil
import struct
from pathlib import Path

import pytest
from wandb.proto import wandb_internal_pb2

import substrates_rl as srl
from substrates_rl.tracking import run_id
from tests.helpers import KITCHEN, tiny_config

SHORT = {"substrate_options": {"episode_length": 8}}


@pytest.fixture(autouse=True)
def private_folders(tmp_path, monkeypatch):
    import wandb

    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))
    yield
    wandb.teardown()


def records(folder, kind):
    """Reads what `wandb sync` would upload."""
    for path in sorted(Path(folder).glob("**/offline-run-*/*.wandb")):
        data, at, message = path.read_bytes(), 7, b""  # A LevelDB log, after a header of 7 bytes.
        while at + 7 <= len(data):
            size, part = struct.unpack_from("<4xHB", data, at)
            message, at = message + data[at + 7 : at + 7 + size], at + 7 + size
            at += -at % 32768 if -at % 32768 < 7 else 0
            if part in (1, 4):  # A whole record, or its last part.
                record, message = wandb_internal_pb2.Record.FromString(message), b""
                if record.HasField(kind):
                    yield getattr(record, kind)


def as_dict(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def test_one_run_gets_the_config_metrics_and_video_across_a_move_and_a_resume():
    srl.train(tiny_config(wandb="study", **SHORT), "run")
    Path("run").rename("moved")
    run = srl.train({"steps": 96}, "moved", resume=True)
    Path("moved").rename("run")
    run = srl.Run(Path("run"), run.config)
    [(project, _)] = {(record.project, record.run_id) for record in records("run", "run")}
    assert project == "study"
    assert (
        as_dict(item for record in records("run", "config") for item in record.update)["substrate"]
        == KITCHEN
    )
    logged = [as_dict(record.item) for record in records("run", "history")]
    returns = [(line["agent_steps"], line["efficiency"]) for line in logged if "efficiency" in line]
    assert returns == [(line["agent_steps"], line["efficiency"]) for line in run.metrics]
    assert sum("self_play.path" in line for line in logged) == 2
    assert list(Path("run").glob("wandb/*/files/media/videos/*.mp4"))


def test_a_copy_gets_an_id_of_its_own_even_if_the_original_has_moved_since():
    srl.train(tiny_config(wandb="study", **SHORT), "run")
    [original] = {record.run_id for record in records("run", "run")}
    for name in ("copy", "later"):
        shutil.copytree("run", name, ignore=shutil.ignore_patterns("wandb"))
    srl.train({"steps": 96}, "copy", resume=True)
    [copied] = {record.run_id for record in records("copy", "run")}
    Path("run").rename("moved")
    assert (run_id(Path("moved")), run_id(Path("copy"))) == (original, copied)
    assert len({original, copied, run_id(Path("later"))}) == 3


def test_a_sweep_is_a_group():
    Path("rates.toml").write_text(
        f'substrate = "{KITCHEN}"\nwandb = "study"\nsteps = 32\nworkers = 1\n'
        "rollout = { envs = 2, steps = 8 }\nppo = { sequence_length = 4, minibatches = 2 }\n"
        "[sweep]\nepisodes = 1\n[sweep.grid]\nsubstrate_options.episode_length = [4, 8]\n"
    )
    assert not srl.sweep("rates.toml").failed
    found = {(record.run_id, record.run_group) for record in records("runs", "run")}
    assert [group for _, group in found] == ["rates", "rates"]
    scores = [json.loads(path.read_text()) for path in Path("runs").rglob("scores.json")]
    assert {result["scenarios"][0]["substrate_options"]["episode_length"] for result in scores} == {
        4,
        8,
    }


def test_a_wrong_project_is_refused_before_training():
    with pytest.raises(srl.InputError, match="cannot log to Weights & Biases"):
        srl.train(tiny_config(wandb="a/b:c"), "run")
    assert not list(Path("run").glob("checkpoints/*"))
