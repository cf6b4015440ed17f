"""A run loses nothing to a kill, to damage or to a full disk."""

import json
from pathlib import Path

import pytest
import torch

import substrates_rl as srl
from substrates_rl.runs.checkpoint import checkpoint_paths, load_checkpoint
from substrates_rl.runs.metrics_log import read_metrics
from tests.helpers import KITCHEN, python, tiny_config

RUN = Path("run")
# Each round is a fork of one warm process, so that the kills fall into the run and not the imports.
KILLS = """
import json, os, random, time
from pathlib import Path
import psutil, torch
import substrates_rl as srl
from substrates_rl.runs.checkpoint import checkpoint_paths
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runs.metrics_log import read_metrics
from tests.helpers import tiny_config

config = tiny_config(steps=10**7, checkpoint_seconds=0.03, network={"core_size": 32})
srl.train(config.replace(steps=1), "warm")
torch.ones(10**6).sum()  # Starts torch's threads, which the forks then lack.
stream, rounds = random.Random(0), []
for round in range(20):
    run = Path(f"run{round // 10}")
    run.mkdir(exist_ok=True)
    began, tell = os.pipe()
    if not (pid := os.fork()):
        try:
            callbacks = [lambda line: os.write(tell, b".")]
            srl.train(config.replace(workers=1 + round % 2), run, resume=True, callbacks=callbacks)
        finally:
            os._exit(1)
    os.close(tell)
    if round % 5:  # The others are killed as they start up.
        os.read(began, 1)
    time.sleep(stream.uniform(0, 0.12 if round % 5 else 0.4))
    workers = psutil.Process(pid).children()
    os.kill(pid, 9)
    status = os.waitpid(pid, 0)[1]
    os.close(began)
    alive = psutil.wait_procs(workers, timeout=0.05)[1]
    deadline = time.time() + 5
    def runs(worker):
        try: return worker.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess: return False
    while any(map(runs, alive)) and time.time() < deadline:
        time.sleep(0.01)
    saved = [load_checkpoint(path).agent_steps for path in checkpoint_paths(run)]
    logged = [line["agent_steps"] for line in read_metrics(run)]
    rounds.append([status, any(map(runs, alive)), max(saved, default=0), logged])
print(json.dumps(rounds))
"""


def logged_steps(run=RUN):
    return [line["agent_steps"] for line in read_metrics(run)]


def test_kills_at_random_moments_leave_no_gap_no_double_and_no_process():
    result = python(KILLS, CUDA_VISIBLE_DEVICES="")  # With a GPU, autograd fails in a fork.
    assert result.returncode == 0, result.stderr
    rounds = json.loads(result.stdout)
    for status, has_survivors, saved, logged in rounds:
        assert (status, has_survivors) == (9, False), result.stderr
        assert logged == list(range(32, 32 * len(logged) + 1, 32))
        assert saved <= 32 * len(logged)
    for number in range(2):
        saved = [outcome[2] for outcome in rounds[10 * number : 10 * number + 10]]
        assert saved == sorted(saved)
        assert saved[-1] > 0
        run = srl.train(srl.Config(steps=saved[-1] + 32, workers=1), f"run{number}", resume=True)
        assert logged_steps(run.path) == list(range(32, saved[-1] + 33, 32))
        assert not list(run.path.rglob("*.partial"))


@pytest.mark.parametrize("resume", [False, True])
def test_a_run_that_was_killed_before_its_first_checkpoint_starts_again(resume, recwarn):
    (RUN / "checkpoints").mkdir(parents=True)
    (RUN / "checkpoints/.step-000000000000.pt.1.partial").write_text("half")
    assert len(srl.train(tiny_config(), RUN, resume=resume).metrics) == 2
    assert any("starts anew" in str(caught.message) for caught in recwarn) == resume


@pytest.mark.parametrize("damage", ["cut", "keys"])
def test_resuming_past_damage_says_so_and_redoes_the_lost_updates(damage, cli):
    srl.train(tiny_config(steps=96, checkpoint_seconds=0), RUN)
    newest = checkpoint_paths(RUN)[-1]
    if damage == "cut":
        newest.write_bytes(newest.read_bytes()[:-100])
    else:
        torch.save({"format_version": 1}, newest)
    (RUN / "best.pt").write_text("damaged too")
    with (RUN / "metrics.jsonl").open("ab") as file:
        file.write(b"\0\0\xff\n")
    status, _, error = cli("train", "--resume", "--out", RUN, "--steps", 128)
    assert (status, f"{newest} is damaged; using step-000000000064.pt" in error) == (0, True)
    assert logged_steps() == [32, 64, 96, 128]
    assert [load_checkpoint(path).agent_steps for path in checkpoint_paths(RUN)] == [96, 128]


@pytest.mark.parametrize(
    ("room", "file"), [(100_000, "step-000000000096.pt"), (0, "metrics.jsonl")]
)
def test_a_full_disk_is_named_and_spoils_nothing(room, file):
    result = python(
        "import resource, sys, substrates_rl as srl\n"
        "sys.dont_write_bytecode = True\n"  # Python would keep a file that the limit cut short.
        "from pathlib import Path\n"
        "from tests.helpers import tiny_config\n"
        "class Fill:\n"
        "    def __call__(self, line):\n"
        "        if line['update'] == 3:\n"
        f"            room = {room} or Path('run/metrics.jsonl').stat().st_size + 20\n"
        "            resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))\n"
        f"config = tiny_config(steps=320, checkpoint_seconds={0 if room else 1000})\n"
        "srl.train(config, 'run', callbacks=[Fill()])"
    )
    message = result.stderr.splitlines()[-1]
    assert all(part in message for part in (file, "quota is full", "--resume --out run"))
    assert load_checkpoint(RUN).agent_steps == (64 if room else 0)
    assert (RUN / "metrics.jsonl").read_text().endswith("}\n")
    assert not list(RUN.rglob("*.partial"))
    srl.train(srl.Config(steps=128), RUN, resume=True)
    assert logged_steps() == [32, 64, 96, 128]


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_any_command_says_that_the_disk_is_full(cli, short_episodes, monkeypatch):
    monkeypatch.setattr("substrates_rl._util.files.secrets.token_hex", lambda count: "full")
    Path(".a.mp4.full.partial").symlink_to("/dev/full")
    status, _, error = cli("watch", "random", "--substrate", KITCHEN, "--out", "a.mp4")
    assert (status, "a.mp4: No space left on device. The disk" in error) == (1, True)
    assert list(Path().iterdir()) == []


@pytest.mark.parametrize("raised", [srl.StopTraining, ZeroDivisionError])
def test_a_callback_that_raises_leaves_the_run_saved(raised):
    def callback(line):
        if line["update"] == 2:
            raise raised

    try:
        srl.train(tiny_config(steps=3200), RUN, callbacks=[callback])
        caught = srl.StopTraining
    except ZeroDivisionError:
        caught = ZeroDivisionError
    assert (caught, load_checkpoint(RUN).agent_steps, logged_steps()) == (raised, 64, [32, 64])
