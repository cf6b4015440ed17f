import gc
import os
from pathlib import Path

import hypothesis
import pytest
import torch

import substrates_rl as srl
from substrates_rl.runtime import processes
from tests.helpers import ARENA, tiny_config

hypothesis.settings.register_profile(
    "quick", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("quick")
torch.set_num_threads(1)
gc.set_threshold(50_000)  # Each full collection walks all of torch's objects.
os.environ.update(WANDB_MODE="offline", WANDB_ERROR_REPORTING="false")

# Tests name their data themselves, so that the user's own settings change no result.
_DATA = {kind: os.environ.pop(f"SUBSTRATES_RL_{kind}", None) for kind in ("BOTS", "BASELINES")}
for _kind, _path in _DATA.items():
    if _path:
        os.environ[f"SUBSTRATES_RL_TEST_{_kind}"] = _path  # For pytest-xdist's processes.


def _data(kind):
    path = os.environ.get(f"SUBSTRATES_RL_TEST_{kind}")
    if not path or not Path(path).exists():
        pytest.skip(f"needs the official {kind.lower()}: set SUBSTRATES_RL_{kind}")
    return Path(path).absolute()


@pytest.fixture(scope="session", autouse=True)
def cache_with_content_only(tmp_path_factory):
    from substrates_rl.engine.content import content_root, fetch_content

    root = content_root()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SUBSTRATES_RL_CACHE", str(tmp_path_factory.mktemp("cache")))
        fetch_content(root)
        yield


@pytest.fixture(autouse=True)
def scratch_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def forked_workers(monkeypatch):
    """As in a script. Earlier tests leave idle threads, and a spawned worker takes seconds."""
    monkeypatch.setattr(processes, "can_fork", lambda: not processes._torch_uses_a_device())


@pytest.fixture(scope="session")
def bots():
    return _data("BOTS")


@pytest.fixture(scope="session")
def baselines():
    return _data("BASELINES")


@pytest.fixture(scope="session")
def arena_run(tmp_path_factory):
    return srl.train(tiny_config(ARENA), tmp_path_factory.mktemp("arena"))


@pytest.fixture(scope="session")
def kitchen_run(tmp_path_factory):
    """Small sprites, and episodes that are cheap."""
    config = tiny_config(observation={"sprite_size": 1})
    with pytest.warns(UserWarning, match="delivery_location looks like dish"):
        return srl.train(config, tmp_path_factory.mktemp("kitchen"))


@pytest.fixture(scope="session")
def privileged_run(tmp_path_factory):
    config = tiny_config(observation={"allow_privileged": True}, network={"encoder": "layers"})
    return srl.train(config, tmp_path_factory.mktemp("privileged"))


@pytest.fixture
def cli(capfd):
    """Runs the command line in this process, and returns (status, stdout, stderr)."""
    from substrates_rl.cli.main import main

    def run(*arguments):
        capfd.readouterr()
        return (main([str(argument) for argument in arguments]), *capfd.readouterr())

    return run


@pytest.fixture
def short_episodes(monkeypatch):
    """Cuts off every episode in this process after 12 steps."""
    from substrates_rl.players.episodes import Episodes

    step = Episodes.step

    def step_until_cut_off(episodes):
        episodes.max_steps = episodes.max_steps.clip(max=12)
        step(episodes)

    monkeypatch.setattr(Episodes, "step", step_until_cut_off)
