"""Many runs, the suite's score, and resuming."""

import csv
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.feather
import pytest

import substrates_rl as srl
from scenarios.baselines import Baselines
from scenarios.scoring import Sample, estimate, pooled_estimate
from substrates_rl.evaluation.runner import EpisodeRunner
from substrates_rl.players.selection import ScenarioFinder
from tests.helpers import KITCHEN, REPOSITORY, tiny_config

ROOMS = "territory__rooms"


def results_file(**by_scenario):
    rows = [
        (name, name.rpartition("_")[0], agent, 0, float(value))
        for name, agents in by_scenario.items()
        for agent, value in agents.items()
    ]
    names = ["scenario", "substrate", "mapla", "training_run", "focal_per_capita_return"]
    table = pyarrow.table(list(map(list, zip(*rows, strict=True))), names)
    pyarrow.feather.write_feather(table, "results.feather")
    return Path("results.feather")


def test_scores_are_clipped_and_degenerate_scenarios_are_handled():
    known = Baselines(
        results_file(a_0={"random": 0, "acb": 10}, a_1={"random": 0, "acb": 0}, b_0={"random": 3})
    )
    assert [known.score("a_0", x) for x in (-5, 5, 50)] == pytest.approx([0, 0.5, 1])
    assert [known.score("a_1", x) for x in (-1, 0, 20)] == [0, 1, 1]
    assert (
        known.normalise("a_1", 20) is known.normalise("b_0", 20) is known.score("b_0", 20) is None
    )
    assert known.overall_scores() == pytest.approx({"random": 0.5, "acb": 1})


def test_groups_hold_the_right_scenarios(baselines):
    def group(name, substrate=None):
        return [s for s, _ in ScenarioFinder(substrate).select([name], Baselines(baselines))]

    assert len(group("published")) == 262 and len(group("published", "clean_up")) == 9
    assert len({scenario.substrate for scenario in group("contest")}) == 4
    assert group("contest", "coins") == []
    with pytest.raises(srl.InputError, match="fetch baselines"):
        srl.evaluate("random", "published")


def test_the_interval_of_a_clipped_score_is_the_clipped_interval():
    values = [0.7, 0.9, 1.1, 1.3]
    plain, clipped = estimate(values), pooled_estimate([[Sample({0: values}, lambda x: min(x, 1))]])
    assert clipped == pytest.approx((1, plain.low, 1))


def test_intervals_over_seeds_and_episodes_cover_the_truth():
    generator, covered = np.random.default_rng(0), 0
    for _ in range(200):
        groups = []
        for _ in range(2):
            skill = generator.normal(0, 1, (3, 1))
            noise = [generator.normal(0, 2, 8) + generator.normal(0, 1, (3, 8)) for _ in range(2)]
            groups.append([Sample(dict(enumerate((skill + luck).tolist()))) for luck in noise])
        found = pooled_estimate(groups)
        covered += found.low < 0 < found.high
    assert 184 <= covered < 200


def test_a_folder_of_runs_gets_one_score(cli, short_episodes, monkeypatch):
    for seed in (0, 1):
        srl.train(tiny_config(seed=seed), f"runs/kitchen/{seed}")
    srl.train(tiny_config(ROOMS, network={"sharing": "all"}), "runs/rooms")
    play = EpisodeRunner.play

    def with_known_returns(runner, batch):
        value = {"0": 2.0, "1": 40.0, "rooms": 5.0}[
            runner.focal(batch.scenario).label.split("/")[-1]
        ]
        return [r._replace(returns=[value] * len(r.returns)) for r in play(runner, batch)]

    monkeypatch.setattr(EpisodeRunner, "play", with_known_returns)
    published = {
        f"{KITCHEN}_2": {"random": 0, "acb": 10},
        f"{ROOMS}_2": {"random": 0, "acb": 5, "vmpo": 20},
        f"{ROOMS}_3": {"random": 0, "acb": 10},
        f"{ROOMS}_14": {"random": 1},
        "coins_0": {"random": 9, "acb": 0},
    }
    flags = ["--baselines", results_file(**published), "--episodes", 2, "--workers", 1]
    status, out, _ = cli("evaluate", "runs", "--scenario", "published", *flags, "--out", "scores")
    result = json.loads(Path("scores/scores.json").read_text())
    assert status == 0 and "mean of 2 substrates" in out
    kitchen, rooms = (0.2 + 1) / 2, (0.25 + 0.5) / 2
    assert [row["score"] for row in result["substrates"]] == pytest.approx([kitchen, rooms])
    assert [run["score"] for run in result["runs"]] == pytest.approx([0.2, 1, rooms])
    suite = result["suite"]
    assert suite["score"] == pytest.approx((kitchen + rooms) / 2)
    assert (suite["substrates"], suite["scenarios"], suite["ci95"]) == (2, 3, [0, 1])
    assert suite["published"]["acb"] == pytest.approx((1 + (0.25 + 1) / 2) / 2)
    assert result["scenarios"][0]["normalized_score"] == pytest.approx(2.1)


@pytest.mark.filterwarnings("error:.*are pooled as if")
def test_a_run_without_the_newer_keys_is_pooled_with_one_that_has_their_defaults(
    kitchen_run, short_episodes
):
    older = srl.load_population(kitchen_run.path)
    del older.config["teaching"], older.config["network"]["layer_norm"]
    older.config["seed"] += 1
    assert len(srl.evaluate([kitchen_run, older], "self_play", episodes=1, workers=1).runs) == 2


def test_every_event_has_a_column(short_episodes):
    srl.evaluate("noop", "clean_up:self_play", episodes=1, workers=1, out="scores")
    [row, *_] = csv.DictReader(Path("scores/episodes.csv").read_text().splitlines())
    assert (row["event.zap.source"], row["event.player_cleaned"], row["sustainability"]) == (
        "0",
        "0",
        "",
    )


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_a_stopped_evaluation_resumes_to_the_same_result(stop, cli, monkeypatch):
    words = ["evaluate", "random", "--scenario", "coins:self_play", "--episodes", "40"]
    words += ["--substrate-options", "episode_length=100"]
    command, journal = (
        [sys.executable, "-m", "substrates_rl", *words, "--out", "cut"],
        Path("cut/journal.jsonl"),
    )
    environment = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    with subprocess.Popen(
        command, env=environment, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        while process.poll() is None and not (journal.exists() and journal.stat().st_size):
            time.sleep(0.01)
        os.killpg(process.pid, stop)
        assert stop == signal.SIGKILL or b"--resume --out cut" in process.stderr.read()
    kept = journal.read_bytes().count(b"\n")
    with journal.open("ab") as file:
        file.write(b'{"seed": 0, "popul')
    words += ["--workers", "1"]
    assert "Add --resume" in cli(*words, "--out", "cut")[2]
    assert "seed = 1" in cli(*words, "--out", "cut", "--resume", "--seed", 1)[2]
    assert (
        "another population" in cli("evaluate", "noop", *words[2:], "--out", "cut", "--resume")[2]
    )
    assert cli(*words, "--out", "whole")[0] == 0
    batches, play = [], EpisodeRunner.play
    monkeypatch.setattr(EpisodeRunner, "play", lambda *args: batches.append(1) or play(*args))
    assert cli(*words, "--out", "cut", "--resume")[0] == 0
    assert 0 < kept < 8 and len(batches) == 8 - kept
    for name in ("scores.json", "episodes.csv"):
        assert Path("cut", name).read_bytes() == Path("whole", name).read_bytes()


def test_resume_finds_its_folder_and_may_add_episodes(cli, short_episodes):
    words = ["evaluate", "random", "--scenario", "coins:self_play", "--workers", 1]
    assert cli(*words, "--scenario", "nonsense")[0] == 2 and not Path("runs").exists()
    assert cli(*words, "--episodes", 2)[0] == cli(*words, "--episodes", 4, "--resume")[0] == 0
    [scores] = Path("runs/evaluations").glob("*/scores.json")
    assert json.loads(scores.read_text())["scenarios"][0]["episodes"] == 4
