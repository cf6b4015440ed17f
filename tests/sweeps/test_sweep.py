import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

import substrates_rl as srl
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runs.metrics_log import read_metrics
from substrates_rl.sweeps.executors import cores_for
from substrates_rl.sweeps.grid import Trial
from substrates_rl.sweeps.trial import Assignment
from tests.helpers import tiny_config, without_timings
from tests.sweeps.files import sweep_file


def test_a_failure_is_recorded_and_the_rest_train_and_are_evaluated_once(cli):
    file = sweep_file("[sweep]\nepisodes = 1\n[sweep.grid]\nlearning_rate = [1e30, 1e-3]")
    status, output, error = cli("sweep", file)
    assert (status, "1 of 2 trials failed" in error, "report.html" in output) == (1, True, True)
    failed, done = srl.sweep(file, dry_run=True).trials
    assert (failed["status"], "not finite" in failed["error"], done["status"]) == (
        "failed",
        True,
        "done",
    )
    assert "not finite" in Path("runs/s/report.html").read_text()
    folder = Path("runs/s/trials", done["name"])
    assert without_timings(read_metrics(folder)) == without_timings(
        srl.train(tiny_config()).metrics
    )
    [scores] = folder.glob("evaluations/*/scores.json")
    assert json.loads(scores.read_text())["scenarios"][0]["name"] == "self_play"

    before = {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert cli("sweep", file, "--trial", 1)[0] == 0
    assert before == {path: path.stat().st_mtime_ns for path in folder.rglob("*")}
    assert "from 0 to 1" in cli("sweep", file, "--trial", 2)[2]
    Path(file).write_text(Path(file).read_text().replace("[ppo]", "[ppo]\nepochs = 3"))
    assert "ppo.epochs = 2, and the file now says 3" in cli("sweep", file)[2]


def test_an_interrupted_sweep_saves_and_goes_on():
    text = "[sweep]\nscenarios = []\n[sweep.grid]\nseed = [0, 1]"
    command = [sys.executable, "-m", "substrates_rl", "sweep", sweep_file(text, steps=10**8)]
    process = subprocess.Popen(command)
    while not any(len(read_metrics(run)) > 2 for run in Path().glob("runs/s/trials/*")):
        assert process.poll() is None
        time.sleep(0.05)
    family = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(signal.SIGINT)
    assert process.wait() == 130
    assert not any(member.is_running() for member in family)
    furthest = max(Path().glob("runs/s/trials/*"), key=lambda run: len(read_metrics(run)))
    logged = read_metrics(furthest)
    assert load_checkpoint(furthest).agent_steps == logged[-1]["agent_steps"]

    total = logged[-1]["agent_steps"] + 64
    [number] = [
        t["number"] for t in srl.sweep("s.toml", dry_run=True).trials if t["name"] == furthest.name
    ]
    [trial] = srl.sweep(sweep_file(text, steps=total), trial=number).trials
    assert (trial["status"], read_metrics(furthest)[: len(logged)]) == ("done", logged)
    assert [line["agent_steps"] for line in read_metrics(furthest)] == list(
        range(32, total + 1, 32)
    )


def test_trials_share_the_cores(monkeypatch):
    monkeypatch.setattr("substrates_rl.sweeps.executors.usable_cores", lambda: 8)
    auto, fixed = (
        Assignment(Trial(0, None, {}, srl.Config(workers=n)), [], {}, {}, []) for n in ("auto", 3)
    )
    assert [cores_for(auto, trials) for trials in (1, 3, 8, 100)] == [8, 2, 1, 1]
    assert cores_for(fixed, 100) == 3
