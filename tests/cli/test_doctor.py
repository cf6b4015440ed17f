import json
import shutil
import sys
from pathlib import Path

import pytest
import torch

from substrates_rl.cli import diagnostics
from substrates_rl.cli.platforms import Platform, engine_advice
from substrates_rl.engine.content import content_root
from tests.helpers import REPOSITORY, python


def findings(output):
    return {finding["name"]: finding for finding in json.loads(output)}


def test_a_sound_machine_passes_and_is_told_what_it_could_fetch(cli):
    status, output, _ = cli("doctor", "--json")
    found = findings(output)
    assert (status, [found[name]["status"] for name in ("engine", "content")]) == (0, ["ok"] * 2)
    assert "substrates-rl fetch bots" in found["bots"]["advice"]


def test_damaged_content_and_a_wrong_variable_are_problems(cli, monkeypatch):
    damaged = shutil.copytree(content_root(), Path("cache", content_root().name))
    (damaged / "meltingpot/configs/substrates/coins.py").unlink()
    monkeypatch.setenv("SUBSTRATES_RL_CACHE", "cache")
    monkeypatch.setenv("SUBSTRATES_RL_BOTS", "nowhere")
    status, output, error = cli("doctor")
    assert (status, error) == (1, "error: these checks failed: content, bots.\n")
    assert "Delete that folder" in output
    assert "SUBSTRATES_RL_BOTS names" in output


def test_a_missing_engine_and_a_cache_that_cannot_be_made_get_advice():
    Path("dmlab2d.py").write_text("raise ImportError('GLIBC_2.35 not found', name='dmlab2d')")
    Path("file").touch()
    result = python(
        "from substrates_rl.cli.main import main; main(['doctor', '--json']); main(['list'])",
        PYTHONPATH=f"{Path.cwd()}:{REPOSITORY}",
        SUBSTRATES_RL_CACHE="file/cache",
    )
    found = findings(result.stdout)
    assert "GLIBC_2.35 not found" in found["engine"]["found"]
    assert found["engine"]["advice"] == engine_advice(Platform.current())
    assert (found["cache"]["status"], found["content"]["status"]) == ("problem", "note")
    assert "`substrates-rl doctor` says what to do" in result.stderr


@pytest.mark.parametrize(
    ("here", "says"),
    [
        (("linux", "x86_64", (2, 36), (3, 13)), ":all: dmlab2d`"),
        (("linux", "x86_64", (2, 36), (3, 15)), "use 3.11 to 3.14"),
        (("linux", "x86_64", (2, 34), (3, 11)), ":all: dmlab2d==1.0.0`"),
        (("linux", "x86_64", (2, 31), (3, 12)), "Switch to Python 3.11"),
        (("linux", "x86_64", (2, 28), (3, 11)), "needs glibc 2.31 or later. Use a container"),
        (("linux", "x86_64", (), (3, 11)), "needs glibc 2.31"),
        (("linux", "aarch64", (2, 34), (3, 11)), "needs glibc 2.35"),
        (("darwin", "arm64", (15, 1), (3, 12)), ":all: dmlab2d`"),
        (("darwin", "arm64", (14, 6), (3, 12)), "Switch to Python 3.11"),
        (("darwin", "x86_64", (15, 1), (3, 11)), "torch has no wheel for Intel Macs"),
        (("linux", "ppc64le", (2, 39), (3, 11)), "only for Linux and macOS, on x86-64 and ARM"),
    ],
)
def test_the_advice_follows_the_wheels_that_exist(here, says):
    assert says in engine_advice(Platform(*here))


@pytest.mark.parametrize("installed", [False, True])
def test_an_intel_mac_is_told_that_torch_has_no_wheel_for_it(installed, monkeypatch):
    monkeypatch.setattr(Platform, "current", lambda: Platform("darwin", "x86_64", (15,), (3, 11)))
    monkeypatch.setattr(torch, "__version__", type(torch.__version__)("2.2.2"))
    monkeypatch.setitem(sys.modules, "torch", torch if installed else None)
    status, _, advice = diagnostics._gpu()
    assert (status, "Intel Macs" in advice) == ("problem", True)
