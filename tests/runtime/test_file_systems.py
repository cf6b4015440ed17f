"""A cluster's file systems: read-only, without locks, and shared between hosts."""

import errno
import fcntl
import os
import pwd
import shutil
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl._util import files
from substrates_rl.engine import content
from substrates_rl.runs.folder import lock_folder
from tests.helpers import REPOSITORY, python

PACKAGES = ("substrates_rl", "encoders", "scenarios")
USES_KERNELS = """
import sys, numpy as np, substrates_rl as srl
srl.make("coins", sprite_size=1, rescale="area").reset()
from substrates_rl.adapters.tiles import TileDictionary
TileDictionary(1, 3, np.uint8).merge(np.zeros((1, 1, 1, 3), np.uint8))
assert "torch" not in sys.modules
import torch
from scenarios.bots.registers import Registers
print(srl.__file__, Registers().run(torch.tensor([[3, 4]])).tolist())
import matplotlib.figure
"""


def test_a_read_only_installation_without_a_home(tmp_path):
    """Root ignores permissions, so a file stands where each cache folder would be made."""
    for package in PACKAGES:
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / package, tmp_path / "site" / package, ignore=skipped)
    for module in list(tmp_path.glob("site/**/__init__.py")):
        module.with_name("__pycache__").touch()
    (home := tmp_path / "home").touch()
    folders = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME"), str(home))
    result = python(USES_KERNELS, PYTHONPATH=str(tmp_path / "site"), NUMBA_CACHE_DIR="", **folders)
    assert result.stdout == f"{tmp_path}/site/substrates_rl/__init__.py [[3, 4]]\n", result.stderr
    assert result.stderr.count("Set NUMBA_CACHE_DIR") == 1


def test_no_kernel_asks_numba_for_a_cache_directly():
    sources = [path for package in PACKAGES for path in (REPOSITORY / package).rglob("*.py")]
    assert {path.name for path in sources if "cache=True" in path.read_text()} == {"caching.py"}


def test_a_user_without_a_home_is_told_to_name_a_cache(monkeypatch):
    for name in ("HOME", "XDG_CACHE_HOME", "SUBSTRATES_RL_CACHE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    with pytest.raises(srl.InputError, match="set SUBSTRATES_RL_CACHE"):
        content.content_root()


@pytest.fixture(params=["ENOSYS", "ENOLCK", "EOPNOTSUPP"])
def without_flock(request, monkeypatch):
    def flock(*arguments):
        raise OSError(getattr(errno, request.param), request.param)

    monkeypatch.setattr(fcntl, "flock", flock)


def test_without_flock_a_run_warns_and_a_killed_runs_lock_file_is_no_obstacle(without_flock):
    Path("run").mkdir()
    Path("run/.lock").touch()
    with pytest.warns(UserWarning, match="does not support flock"), lock_folder(Path("run")):
        pass


def test_without_flock_the_second_to_fill_the_cache_keeps_the_firsts_copy(
    without_flock, monkeypatch
):
    source, rename, first = content.content_root(), Path.rename, []
    monkeypatch.setenv("SUBSTRATES_RL_CACHE", "cache")

    def rename_after_another_process(tree, entry):
        monkeypatch.setattr(Path, "rename", rename)
        first.append(content.fetch_content(source).stat().st_ino)
        rename(tree, entry)

    monkeypatch.setattr(Path, "rename", rename_after_another_process)
    assert [content.fetch_content(source).stat().st_ino] == first


def test_two_writers_with_one_pid_do_not_share_a_temporary_file(monkeypatch):
    path, fsync = Path("file"), os.fsync

    def write_from_another_host(descriptor):
        monkeypatch.setattr(os, "fsync", fsync)
        files.write_atomically(path, b"the other's")

    monkeypatch.setattr(os, "fsync", write_from_another_host)
    files.write_atomically(path, b"ours")
    assert [(file, file.read_bytes()) for file in Path().iterdir()] == [(path, b"ours")]
