"""On a real `dask scheduler` and two `dask worker`s, each in a folder of its own."""

import contextlib
import json
import queue
import runpy
import shlex
import shutil
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import dask
import distributed
import psutil
import pytest
from dask_jobqueue.slurm import SLURMJob

import substrates_rl as srl
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runs.metrics_log import read_metrics
from substrates_rl.runtime.cluster import Cluster, Task
from tests.helpers import EXAMPLES, KITCHEN
from tests.sweeps.files import sweep_file

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
ENCODER = """
from torch import nn
from neighbour import WIDTH
class Mine(nn.Sequential):
    def __init__(self, view):
        super().__init__(nn.Conv2d(3, WIDTH, 8, 8), nn.Flatten())
"""


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    processes = []
    for name in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"WANDB_{name}_DIR", str(tmp_path))

    def start(name, *arguments):
        (tmp_path / name).mkdir()
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
        ]
        command += ["--dashboard-address", "127.0.0.1:0"]
        processes.append(psutil.Popen(command, cwd=tmp_path / name, stderr=subprocess.DEVNULL))

    try:
        file = tmp_path / "scheduler.json"
        start("scheduler", "scheduler", "--port", "0", "--scheduler-file", file)
        for name in ("a", "b"):
            flags = ["--nthreads", "1", "--no-nanny", "--resources", "cores=1"]
            start(name, "worker", "--scheduler-file", file, "--local-directory", ".", *flags)
        with distributed.Client(scheduler_file=file, set_as_default=False, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield json.loads(file.read_text())["address"], processes[1]
    finally:
        for process in processes:
            with contextlib.suppress(psutil.Error):
                process.kill()
                process.wait()


def test_a_sweep_survives_a_killed_worker_and_evaluation_spreads_too(cluster, tmp_path):
    address, victim = cluster
    Path("own").mkdir()
    Path("own/mine.py").write_text(ENCODER)
    Path("own/neighbour.py").write_text("WIDTH = 2")
    text = "[sweep]\nepisodes = 1\n[sweep.grid]\nseed = [0, 1]\nencoder = ['mine.py:Mine']"
    file, orphans = sweep_file(text, "own/s.toml", steps="3200\ncheckpoint_seconds = 0"), []
    at_home = {}

    def kill_in_mid_trial():
        while not at_home:
            time.sleep(0.01)
            for copy in tmp_path.glob("a/*/*/*/borrowed/*"):
                if len(list(Path("runs/s/trials", copy.name).glob("checkpoints/step-*"))) > 1:
                    at_home[copy.name] = read_metrics(Path("runs/s/trials", copy.name))[:1]
        orphans.extend(victim.children())
        victim.kill()
        shutil.move(tmp_path / "own", tmp_path / "away")  # The second try cannot read our files.

    killer = threading.Thread(target=kill_in_mid_trial, daemon=True)
    killer.start()
    result = srl.sweep(file, scheduler=address)
    assert [trial["status"] for trial in result.trials] == ["done", "done"], result.trials
    assert orphans
    assert all(p.status() == psutil.STATUS_ZOMBIE for p in psutil.wait_procs(orphans, 2)[1])
    runs = sorted(Path("runs/s/trials").iterdir())
    assert [srl.Config.load(run / "config.toml").seed for run in runs] == [0, 1]
    [(name, first_lines)] = at_home.items()
    assert read_metrics(Path("runs/s/trials", name))[0] == first_lines[0]  # With its timings.
    for run in runs:
        assert [line["agent_steps"] for line in read_metrics(run)] == list(range(32, 3201, 32))
        assert len(list(run.glob("evaluations/*/scores.json"))) == 1
        assert f"{tmp_path}/own/mine.py:Mine" in (run / "config.toml").read_text()

    shutil.move(tmp_path / "away", tmp_path / "own")
    scenario = srl.CustomScenario(substrate=KITCHEN, background=f"run:{runs[0]}")
    options = {"episodes": 2, "trust": "own/mine.py", "workers": 1}
    here, there = (
        srl.evaluate("random", scenario, scheduler=s, **options) for s in (None, address)
    )
    assert here.rows() == there.rows()

    with pytest.raises(srl.InputError, match='--resources "cores=1 GPU=1"'):
        srl.sweep(sweep_file("[sweep.grid]\ndevice = ['cuda']", "gpu.toml"), scheduler=address)


def test_a_stopped_sweep_saves_and_resumes_as_one_wandb_run(cluster, tmp_path):
    address, _ = cluster
    settings = "\nwandb = 'study'\nsubstrate_options.episode_length = 8"
    file = sweep_file("[sweep]\nscenarios = []", steps=f"1e8{settings}")
    process = subprocess.Popen(
        [sys.executable, "-m", "substrates_rl", "sweep", file, "--scheduler", address]
    )
    try:
        while not any(f.stat().st_size for f in tmp_path.glob("[ab]/*/*/*/*/*/metrics.jsonl")):
            assert process.poll() is None
            time.sleep(0.05)
        process.terminate()
        assert process.wait() == 130
    finally:
        process.kill()
    [run] = Path("runs/s/trials").iterdir()
    logged = read_metrics(run)
    assert load_checkpoint(run).agent_steps == logged[-1]["agent_steps"]

    sweep_file("[sweep]\nscenarios = []", steps=f"{logged[-1]['agent_steps'] + 32}{settings}")
    assert not srl.sweep(file, scheduler=address).failed
    assert read_metrics(run)[:-1] == logged
    sessions = [path.name for path in run.glob("wandb/offline-run-*/*.wandb")]
    assert sessions == [f"run-{(run / 'wandb_id.txt').read_text()}.wandb"] * 2
    assert list(run.glob("wandb/*/files/media/videos/*.mp4"))


def test_a_scheduler_that_is_not_there(cli, monkeypatch):
    monkeypatch.setattr("substrates_rl.runtime.cluster._CONNECT_SECONDS", 0.2)
    with socket.socket() as unused:  # Ours, and not listening.
        unused.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unused.getsockname())
        status, _, error = cli("sweep", sweep_file("[sweep]"), "--scheduler", address)
    assert (status, "no Dask scheduler answers" in error) == (2, True)
    status, _, error = cli("sweep", "s.toml", "--scheduler", f"{address}/hush?token=hush")
    assert (status, address in error, "hush" in error) == (2, True, False)


def test_the_resources_of_every_worker_count_and_not_only_the_first_five(monkeypatch):
    monkeypatch.setattr(distributed.Client.scheduler_info, "__defaults__", (5,))  # As in 2025.4.
    with distributed.LocalCluster(
        n_workers=0, processes=False, protocol="tcp", **LOOPBACK
    ) as local:
        for number in range(6):
            options = {"nthreads": 1, **LOOPBACK}
            local.worker_spec[number] = {"cls": distributed.Worker, "options": options}
        local.scale(6)
        local.wait_for_workers(6)
        with Cluster(local.scheduler_address) as ours:
            workers = list(local.scheduler.workers.values())
            for chosen in workers:
                for worker in workers:
                    worker.resources = {"GPU": int(worker is chosen)}
                assert ours._resources([Task(print, gpus=1)]) == [{"GPU": 1}]


@pytest.fixture
def slurm():
    return runpy.run_path(str(EXAMPLES / "slurm.py"))


@pytest.mark.parametrize(("gpu", "resources"), [(False, "cores=16"), (True, "cores=16 GPU=1")])
def test_the_slurm_example_gives_its_workers_their_resources(slurm, gpu, resources):
    with slurm["make_cluster"](gpu, scheduler_options=LOOPBACK) as cluster:
        script = cluster.job_script()
    words = shlex.split(script.strip().splitlines()[-1])
    assert words[words.index("--resources") + 1] == resources
    assert all(part in script for part in ("--cpus-per-task=16", "--nthreads 16"))
    assert ("--gres=gpu:1" in script) == gpu


def test_the_slurm_example_replaces_a_job_that_ends(slurm, monkeypatch):
    submitted = queue.Queue()

    async def submit(job, script):
        submitted.put(job.name)
        return "1"

    monkeypatch.setattr(SLURMJob, "_submit_job", submit)
    monkeypatch.setattr(SLURMJob, "_close_job", mock.AsyncMock())

    async def work_until_the_walltime(address, name):
        async with distributed.Worker(address, name=name, nthreads=1, **LOOPBACK):
            pass

    with (
        dask.config.set({"distributed.deploy.lost-worker-timeout": "10ms"}),
        slurm["make_cluster"](scheduler_options=LOOPBACK) as cluster,
        slurm["keep_jobs"](cluster, 1, every_seconds=0.05),
    ):
        name = submitted.get(timeout=60)
        cluster.sync(work_until_the_walltime, cluster.scheduler_address, name)
        assert submitted.get(timeout=60) == name
