import os
import signal
import time

import psutil
import pytest

import substrates_rl as srl
from substrates_rl.runtime import heartbeat
from substrates_rl.runtime.isolation import Isolated
from substrates_rl.runtime.pool import Pool
from substrates_rl.runtime.resources import cgroup_limits, share


class Worker:
    def __init__(self, place):
        self.place = place

    def pid(self):
        return os.getpid()

    def negate(self, number):
        return -number

    def hang(self, how, until=0):
        with heartbeat.expecting_beats():
            while self.place.worker == 0 or how == "slow":
                heartbeat.beat()
                time.sleep(0.2)
                if how == "slow" and time.monotonic() > until:
                    return "done"
            return time.sleep(100)

    def fail(self, how):
        if self.place.worker == 0:
            time.sleep(100)
        if how == "raise":
            raise KeyError("the first cause")
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [
        ("raise", KeyError, "the first cause"),
        ("die", srl.RunError, "worker 1 was killed by SIGKILL"),
    ],
)
@pytest.mark.parametrize("fork", [False, True])
def test_a_failure_comes_back_by_its_cause_and_leaves_no_process(how, kind, message, fork):
    with Pool(2, Worker, may_fork=fork) as pool:
        pids = pool.call("pid")
        assert sorted(pool.distribute("negate", [5, 6, 7])) == [(0, -5), (1, -6), (2, -7)]
        with pytest.raises(kind, match=message):
            pool.call("fail", how)
    assert not any(map(psutil.pid_exists, pids))


@pytest.mark.filterwarnings("ignore:worker 1 has made no progress")
@pytest.mark.parametrize(
    ("how", "message"),
    [
        ("sleep", r"worker 1 has made no progress for 1 s in hang \(.*test_pool.py, line \d+\)"),
        ("stop", "worker 1 .*a signal stopped it"),
        ("stop" * 10**6, "worker 1 .*a signal stopped it"),
    ],
    ids=["asleep", "stopped", "stopped before a long message"],
)
def test_a_worker_that_hangs_is_reported_with_where_it_stands(how, message, monkeypatch):
    monkeypatch.setenv(heartbeat.VARIABLE, "1")
    with Pool(2, Worker) as pool:
        pids = pool.call("pid")
        if how != "sleep":
            os.kill(pids[1], signal.SIGSTOP)
        with pytest.raises(srl.RunError, match=message):
            pool.call("hang", how)
    assert not any(map(psutil.pid_exists, pids))


def test_a_slow_worker_that_beats_is_left_alone(monkeypatch):
    monkeypatch.setenv(heartbeat.VARIABLE, "1.5")
    with Pool(2, Worker) as pool:
        assert pool.call("hang", "slow", time.monotonic() + 2.5) == ["done"] * 2


def test_an_isolated_process_stops_when_asked_before_its_work_begins():
    with Isolated() as process:
        assert process(os.getpid) != os.getpid()
        process.send_signal(signal.SIGTERM)
        with pytest.raises(srl.RunError, match="SIGTERM"):
            process(time.sleep, 1)


def test_shares_cover_everything_once():
    assert [list(share(7, 3, worker)) for worker in range(3)] == [[0, 1, 2], [3, 4], [5, 6]]
    assert [list(share(1, 2, worker)) for worker in range(2)] == [[0], []]


@pytest.mark.parametrize(
    ("membership", "contents", "expected"),
    [
        ("0::/job/step", {"job/cpu.max": "250000 100000", "job/step/cpu.max": "max 100000"}, [3]),
        (
            "4:cpu,cpuacct:/",
            {"cpu,cpuacct/cpu.cfs_quota_us": "400000", "cpu,cpuacct/cpu.cfs_period_us": "100000"},
            [4],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cpu_quotas_are_read_from_either_kind_of_cgroup(tmp_path, membership, contents, expected):
    for name, text in {**contents, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_limits(tmp_path, tmp_path / "membership") == expected
