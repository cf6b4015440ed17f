"""A dropped SSH session, as a terminal of our own that is closed."""

import os
import pty
import select
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from substrates_rl._util.signals import deferred_interrupts
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runs.metrics_log import read_metrics
from tests.sweeps.files import BASE, sweep_file

ON_A_TERMINAL = (
    "import os, signal, sys; os.login_tty(0); signal.signal(signal.SIGHUP, signal.SIG_DFL);"
    "from substrates_rl.cli.main import main; sys.exit(main())"
)


@pytest.mark.parametrize("command", ["train", "sweep"])
def test_training_is_saved_when_the_terminal_closes(command):
    Path("c.toml").write_text(BASE.replace("steps = 64", "steps = 1e8\nworkers = 1"))
    sweep_file("[sweep]", steps="1e8\nworkers = 1")
    arguments = ["--config", "c.toml"] if command == "train" else ["s.toml"]
    ours, theirs = pty.openpty()
    process = subprocess.Popen(
        [sys.executable, "-c", ON_A_TERMINAL, command, *arguments], stdin=theirs
    )
    try:
        while not (runs := [f.parent for f in Path().rglob("metrics.jsonl") if f.stat().st_size]):
            assert process.poll() is None
            if select.select([ours], [], [], 0.05)[0]:
                os.read(ours, 1 << 16)
        os.close(ours)
        assert process.wait() == 130
    finally:
        process.kill()
        os.close(theirs)
    assert load_checkpoint(runs[0]).agent_steps == read_metrics(runs[0])[-1]["agent_steps"]


@pytest.fixture
def set_hang_up():
    previous = signal.getsignal(signal.SIGHUP)
    yield lambda handler: signal.signal(signal.SIGHUP, handler)
    signal.signal(signal.SIGHUP, previous)


def test_the_further_signals_of_a_closing_session_do_not_cut_the_save_short(set_hang_up):
    set_hang_up(lambda *arguments: None)
    received = []
    with pytest.raises(KeyboardInterrupt), deferred_interrupts() as interrupted:
        for number in (signal.SIGHUP, signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
            signal.raise_signal(number)
            received.append(interrupted.is_set())
    assert received == [True] * 3


def test_nohup_is_respected(set_hang_up):
    set_hang_up(signal.SIG_IGN)
    with deferred_interrupts() as interrupted:
        signal.raise_signal(signal.SIGHUP)
    assert not interrupted.is_set()
