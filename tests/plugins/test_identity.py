"""Classes and files are told apart by their content, and never by their names alone."""

import csv
import importlib.util
import sys
from pathlib import Path

import numpy as np
import pytest

import encoders
import substrates_rl as srl
from substrates_rl import plugins
from substrates_rl.networks.cores import CORES
from substrates_rl.networks.heads import HEADS
from substrates_rl.planning.resolve import resolve
from substrates_rl.rewards.hook import REWARDS
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.training.trainer import Trainer
from tests.helpers import KITCHEN, python, tiny_config

REWARD = """
import substrates_rl as srl
{imports}

class Pay(srl.Reward):
    def __call__(self, step):
        return step.rewards + {amount}
"""


def reward_file(path, amount, imports=""):
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_text(REWARD.format(amount=amount, imports=imports))
    return f"{path}:Pay"


def imported(reference, monkeypatch):
    path = Path(reference.rpartition(":")[0]).absolute()
    spec = importlib.util.spec_from_file_location(f"{path.parent.name}_pay", path)
    monkeypatch.setitem(sys.modules, spec.name, module := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(module)
    return module.Pay


def paying(amount):
    class Pay(srl.Reward):
        def __call__(self, step):
            return step.rewards + amount

    return Pay


def pay_of(config):
    with Trainer(resolve(config)) as trainer:
        trainer.update()
        return np.unique(trainer.buffer["reward"]).tolist()


def test_two_classes_of_one_name_each_keep_their_own_code():
    configs = [tiny_config(reward=paying(amount)) for amount in (1, 2)]
    assert list(map(pay_of, configs)) == [[1], [2]]
    assert tiny_config(reward=paying(1)).reward == configs[0].reward


def test_neighbours_of_one_name_do_not_collide_and_are_read_again_when_edited():
    def config(folder, amount):
        reference = reward_file(f"{folder}/pay.py", "rates.AMOUNT", "import rates")
        Path(folder, "rates.py").write_text(f"AMOUNT = {amount}")
        return tiny_config(reward=reference)

    assert [pay_of(config(*case)) for case in (("a", 1), ("b", 2), ("a", 3))] == [[1], [2], [3]]


def test_a_built_in_class_is_stored_by_its_name():
    built_in = {**encoders.BUILT_IN, **CORES, **HEADS, **REWARDS}
    assert [plugins.as_reference(kind) for kind in built_in.values()] == list(built_in)
    run = srl.train(tiny_config(network={"encoder": srl.Conv8x8}))
    assert 'encoder = "conv8x8"' in (run.path / "config.toml").read_text()
    assert load_checkpoint(run.path).user_files == {}


def test_resume_takes_a_moved_file_and_refuses_another_or_an_edited_one():
    srl.train(tiny_config(reward=reward_file("a/pay.py", 1)), "run")
    srl.train({"reward": reward_file("moved/other.py", 1)}, "run", resume=True)
    for path in ("b/pay.py", "moved/other.py"):
        with pytest.raises(
            srl.InputError, match=f"{path}:Pay is not what the run was trained with"
        ):
            srl.train({"reward": reward_file(path, 2)}, "run", resume=True)
    with pytest.warns(UserWarning, match="has changed") as caught:
        srl.train({}, "run", resume=True, trust="moved/other.py")
    assert len(caught) == 1


def test_resume_notices_an_edited_neighbour():
    config = tiny_config(reward=reward_file("a/pay.py", "AMOUNT", "from rates import AMOUNT"))
    Path("a/rates.py").write_text("AMOUNT = 1")
    srl.train(config, "run")
    Path("a/rates.py").write_text("AMOUNT = 2")
    with pytest.raises(srl.InputError, match=r"rates\.py, which .* imports"):
        srl.train(config, "run", resume=True)
    with pytest.warns(UserWarning, match=r"rates\.py, which .* has changed"):
        srl.train({}, "run", resume=True, trust="a/pay.py")


def test_resume_refuses_a_class_of_the_same_name_from_another_file(monkeypatch):
    first, second = (imported(reward_file(f"f{n}/pay.py", n), monkeypatch) for n in (1, 2))
    srl.train(tiny_config(reward=first), "run")
    with pytest.raises(srl.InputError, match="is not what the run was trained with"):
        srl.train(tiny_config(reward=second), "run", resume=True)


def test_trust_picks_the_class_that_the_run_was_built_with(monkeypatch):
    first, second = (imported(reward_file(f"f{n}/pay.py", n), monkeypatch) for n in (1, 2))
    srl.train(tiny_config(reward=reward_file("old/pay.py", 2)), "run")
    run = srl.train({}, "run", resume=True, trust=[first, second])
    assert run.config.reward.endswith("f2/pay.py:Pay")
    srl.train(tiny_config(reward=reward_file("old/pay.py", 3)), "other")
    with pytest.raises(srl.InputError, match="Trust only the one"):
        srl.train({}, "other", resume=True, trust=[first, second])


def test_a_script_that_holds_its_class_may_change_elsewhere():
    for steps in (32, 64):
        script = f"\nsrl.train(tiny_config(reward=Pay, steps={steps}), 'run', resume={steps > 32})"
        reward_file("script.py", 1, "from tests.helpers import tiny_config")
        Path("script.py").write_text(Path("script.py").read_text() + script)
        done = python("import runpy; runpy.run_path('script.py', run_name='__main__')")
        assert (done.returncode, done.stderr) == (0, "")


def test_a_report_groups_runs_by_the_content_of_their_files():
    files = {"a/pay.py": 1, "b/pay.py": 2, "c/renamed.py": 1}
    for seed, (path, amount) in enumerate(files.items()):
        srl.train(tiny_config(reward=reward_file(path, amount), seed=seed), f"runs/{seed}")
    srl.report("runs")
    with Path("runs/report_files/runs.csv").open() as file:
        variants = {int(row["seed"]): row["variant"] for row in csv.DictReader(file)}
    assert variants[0] == variants[2] != variants[1]


def test_a_sweep_keeps_two_files_of_one_name_apart_and_notices_an_edit(monkeypatch):
    monkeypatch.setattr("substrates_rl.sweeps.executors.run_here", run_in_this_process)
    rewards = [reward_file(f"{folder}/pay.py", n) for n, folder in enumerate("ab")]
    Path("own.toml").write_text(f'substrate = "{KITCHEN}"\nbackground = "noop"')
    text = f"{tiny_config().as_toml()}[sweep]\nscenarios = ['own.toml']\ngrid.reward = {rewards}"
    Path("grid.toml").write_text(text)
    trials = srl.sweep("grid.toml").trials
    assert (
        len({trial["name"] for trial in trials}) == len({trial["label"] for trial in trials}) == 2
    )

    def checkpoints():
        return [path.stat().st_mtime_ns for path in sorted(Path("runs").rglob("sources.json"))]

    before = checkpoints()
    srl.sweep("grid.toml")
    assert checkpoints() == before
    Path("own.toml").write_text(f'substrate = "{KITCHEN}"\nbackground = "random"')
    srl.sweep("grid.toml")
    assert checkpoints() != before
    reward_file("a/pay.py", 7)
    with pytest.raises(srl.InputError, match=r"a/pay.py:Pay has changed since trial 0"):
        srl.sweep("grid.toml")


def run_in_this_process(assignments, home, running):
    for assignment in assignments:
        folder = home / assignment.trial.name
        srl.train(assignment.trial.config, folder, resume=(folder / "config.toml").exists())
        yield assignment, None
