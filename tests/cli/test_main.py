import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.config.schema import Config
from tests.helpers import KITCHEN, REPOSITORY, TINY_FLAGS, python


@pytest.mark.parametrize(
    ("command", "nearest"),
    [
        ("train cleanup", "clean_up"),
        ("train prisoners_dilema_in_the_matrix__arena", "prisoners_dilemma_in_the_matrix__arena"),
        ("train coins --encoder conv8", "conv8x8"),
        ("train --config typo.toml", "observation.sprite_size"),
        ("train coins --sprite-sise 1", "--sprite-size"),
        ("train coins --sharing roles", "role"),
        ("evaluate random --scenario clean_up0", "clean_up_0"),
        ("list encoder", "encoders"),
        ("trian", "train"),
    ],
)
def test_a_misspelling_gets_one_line_with_the_nearest_name(cli, command, nearest):
    Path("typo.toml").write_text("[observation]\nspritesize = 1")
    status, output, error = cli(*command.split())
    assert (status, output, error.count("\n")) == (2, "", 1)
    assert f"did you mean {nearest!r}" in error


@pytest.mark.parametrize(
    "command",
    [
        "train --config missing.toml",
        "train --config empty.toml",
        "train coins --resume",
        "train coins --resume --out nowhere",
        "train coins --encoder missing.py:Mine",
        "train coins --steps -5",
        "train coins --out file/run",
        "train nowhere.py",
        "plan coins --resume",
        "list layers",
        "evaluate random --substrate coins --workers 100000",
        "evaluate nowhere",
        "evaluate .",
        "evaluate random",
        "evaluate random --substrate coins --episodes 0",
        "evaluate random --substrate coins --bots nowhere",
        "evaluate random --substrate coins --baselines file",
        "watch random --substrate coins --out a.avi",
        "watch random --substrate coins",
        "fetch content --from nowhere",
        "fetch bots --from file",
    ],
)
def test_bad_input_gets_one_line_and_status_2(cli, command):
    Path("file").write_text("text")
    Path("empty.toml").touch()
    status, output, error = cli(*command.split())
    assert (status, output, error.count("\n")) == (2, "", 1)


@pytest.mark.parametrize(
    ("kind", "count"), [("substrates", 52), ("scenarios", 312), ("encoders", 7)]
)
def test_lists(cli, kind, count):
    assert len({item["name"] for item in json.loads(cli("list", kind, "--json")[1])}) == count
    assert len(cli("list", kind)[1].splitlines()) == count


def test_the_list_of_layers_and_ids_reads_an_observation(cli):
    items = json.loads(cli("list", "layers", "--substrate", KITCHEN, "--json")[1])
    names = {item["id"]: item["name"] for item in items if "id" in item}
    env = srl.make(KITCHEN, observe=["LAYER"], allow_privileged=True)
    seen = env.reset().observation[0]["LAYER"]
    assert seen.shape[2] == sum("layer" in item for item in items)
    assert any(names[sprite].startswith("Self") for sprite in seen.ravel() if sprite)


def test_flags_override_the_file_and_the_run_has_a_curve(cli):
    Path("c.toml").write_text(f'substrate = "{KITCHEN}"\nsteps = 32\n[ppo]\nepochs = 5\nclip = 0.3')
    flags = ["--ppo.epochs", 1, "--mlp", 8, 24, "--no-scale-rewards", "--out", "é run"]
    assert cli("train", "--config", "c.toml", *TINY_FLAGS, *flags)[0] == 0
    config = Config.load("é run/config.toml")
    assert (config.ppo.epochs, config.ppo.clip, config.ppo.scale_rewards) == (1, 0.3, False)
    assert config.network.mlp == (8, 24)
    assert Path("é run/learning_curve.png").read_bytes().startswith(b"\x89PNG")


def test_help_imports_nothing_heavy():
    code = (
        "import sys, contextlib; from substrates_rl.cli.main import main\n"
        "for command in ([], ['train'], ['evaluate'], ['watch'], ['list'], ['fetch'],\n"
        "                ['sweep'], ['report'], ['audit'], ['check'], ['plan'], ['doctor']):\n"
        "    with contextlib.suppress(SystemExit): main([*command, '--help'])\n"
        "assert not {'torch', 'numpy', 'numba'} & set(sys.modules)"
    )
    result = python(code)
    assert (result.returncode, result.stdout.count("usage:")) == (0, 12), result.stderr


@pytest.mark.parametrize("name", ["encoders", "scenarios"])
def test_a_users_file_with_one_of_our_names_works_or_is_named(name, tmp_path):
    Path(f"{name}.py").write_text("")
    result = python("import substrates_rl as srl; srl.make", cwd=tmp_path)
    assert f"{name}.py shadows" in result.stderr
    assert subprocess.run([sys.executable, "-m", "substrates_rl", "list", name]).returncode == 0


def test_every_promised_name_resolves():
    assert all(getattr(srl, name).__name__ == name for name in srl.__all__)


def test_installed_from_a_wheel_it_trains_outside_the_checkout(tmp_path):
    pip = [sys.executable, "-m", "pip", "-q", "install", "--no-deps", "--target", "site"]
    subprocess.run([*pip, str(REPOSITORY)], check=True)
    for cached in REPOSITORY.glob("[es]*/**/__pycache__/*.nbi"):  # Spares compiling the kernels.
        source = cached.parent.with_name(f"{cached.name.partition('.')[0]}.py")
        if (copy := "site" / source.relative_to(REPOSITORY)).exists():
            shutil.copystat(source, copy)
            for file in cached.parent.glob(f"{cached.stem}.*"):
                shutil.copy(file, copy.with_name("__pycache__"))
    Path("script.py").write_text(  # With no __main__ guard.
        "import substrates_rl as srl\n"
        "rollout = {'envs': 2, 'steps': 64}\n"
        "config = srl.Config(substrate='lab2d/clean_up', steps=1, rollout=rollout, workers=2)\n"
        "print(srl.__file__, len(srl.train(config).metrics))"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site")}
    result = subprocess.run(
        [sys.executable, "script.py"], env=environment, capture_output=True, text=True
    )
    assert result.stdout == f"{tmp_path}/site/substrates_rl/__init__.py 1\n", result.stderr


@pytest.mark.parametrize(
    ("flag", "offer"),
    [("--lerning-rate", "--learning-rate"), ("--lambda", "--gae-lambda"), ("--gpu", None)],
)
def test_only_a_near_flag_is_offered(cli, flag, offer):
    error = cli("train", flag, 1)[2]
    assert (f"did you mean '{offer}'" if offer else "--help") in error


def test_counts_of_one_are_singular(cli, short_episodes):
    text = cli("plan", "coins", "--sharing", "all", "--workers", 1, "--envs", 1, "--epochs", 1)[1]
    text += cli("evaluate", "random", "--substrate", "coins", "--episodes", 1, "--workers", 1)[1]
    assert re.findall(r"\b1 [a-z]+s\b|-0\.0+\b", text) == []
    assert text.count("Not run") == 1


@pytest.mark.parametrize("name", ["film.mp4", "film.gif"])
def test_a_video_that_cannot_be_written_whole_is_an_error_and_leaves_no_file(name):
    done = python(
        "import resource, sys; from substrates_rl.cli.main import main\n"
        "sys.dont_write_bytecode = True\n"  # Python would keep a file that the limit cut short.
        "resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))\n"
        "sys.exit(main('watch random --substrate coins --max-steps 20 "
        f"--allow-privileged --out {name}'.split()))"
    )
    assert (done.returncode, "Traceback" in done.stderr, list(Path().iterdir())) == (1, False, [])
