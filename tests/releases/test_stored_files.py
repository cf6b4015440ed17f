"""What a release stored still loads, plays, resumes and is reported on, on another machine."""

import csv
import json
import tarfile
from pathlib import Path

import pytest
import torch

import substrates_rl as srl
from tests.releases.make_release_files import first_actions

RUNS = ["independent", "shared", "dqn", "td3", "plugin", "encoder_class", "co_player"]
TRUST = ["--trust", "plugins.py"]


@pytest.fixture(
    autouse=True, params=sorted(Path(__file__).parent.glob("0.1.0.tar.xz")), ids=lambda p: p.name
)
def stored_files(request):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")


def newest_checkpoint(run):
    return torch.load(max(Path(run).glob("checkpoints/*.pt")))


@pytest.mark.parametrize("run", RUNS)
def test_a_run_loads_and_acts_as_it_did(run):
    population = srl.load_population(run, trust="plugins.py")
    assert first_actions(population) == json.loads(Path("actions.json").read_text())[run]


@pytest.mark.parametrize("run", RUNS)
def test_a_run_resumes_from_its_weights_and_is_evaluated(run, cli, short_episodes):
    before, lines = newest_checkpoint(run), Path(run, "metrics.jsonl").read_text()
    assert cli("train", "--resume", "--out", run, *TRUST)[0] == 0
    untouched = newest_checkpoint(run)
    torch.testing.assert_close(untouched["weights"], before["weights"], rtol=0, atol=0)
    kept = {key: untouched["learner"][key] for key in before["learner"]}
    torch.testing.assert_close(kept, before["learner"], rtol=0, atol=0)

    status, _, error = cli("train", "--resume", "--out", run, "--steps", 96, *TRUST)
    after = newest_checkpoint(run)
    assert (status, after["agent_steps"]) == (0, 96), error
    assert not torch.equal(after["weights"]["mlp.0.weight"], before["weights"]["mlp.0.weight"])
    assert Path(run, "metrics.jsonl").read_text().startswith(lines)
    flags = ["--scenario", "self_play", "--episodes", 1, "--workers", 1, "--json", *TRUST]
    assert json.loads(cli("evaluate", run, *flags)[1])["agent_steps"] == 96


def test_the_best_checkpoint_loads_and_starts_a_run():
    config = srl.Config.load("shared/config.toml").replace(init_from="shared@best", steps=1)
    assert srl.train(config.replace(evaluate_steps=None)).metrics[0]["update"] == 1
    assert srl.load_population("shared@best").agent_steps == 64


def test_runs_and_their_scores_are_reported_on():
    srl.report([*RUNS, "sweep"], "report.html")
    with Path("report_files/runs.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(RUNS) + 4
    with Path("report_files/scores.csv").open() as file:
        scored = [row for row in csv.DictReader(file) if row["measure"].startswith("self_play")]
    assert len(scored) == len(RUNS) + 2


def test_a_finished_sweep_is_not_run_again_and_goes_on_with_a_larger_budget():
    def metrics():
        return [path.read_text() for path in sorted(Path("sweep").glob("trials/*/metrics.jsonl"))]

    before = metrics()
    assert [trial["status"] for trial in srl.sweep("sweep.toml", "sweep").trials] == ["done"] * 4
    assert metrics() == before
    Path("sweep.toml").write_text(
        Path("sweep.toml").read_text().replace("steps = 64", "steps = 128")
    )
    assert not any(srl.sweep("sweep.toml", "sweep", trial=number).failed for number in (0, 1))
    assert [new.startswith(old) for old, new in zip(before, metrics(), strict=True)] == [True] * 4
    assert sorted(text.count("\n") for text in metrics()) == [1, 1, 2, 2]
