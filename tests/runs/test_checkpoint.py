import random
import shutil
from pathlib import Path

import pytest
import torch

import substrates_rl as srl
from substrates_rl.runs.checkpoint import checkpoint_paths
from tests.helpers import EXAMPLES, KITCHEN, tiny_config


@pytest.fixture
def copied_run(kitchen_run, tmp_path):
    return shutil.copytree(kitchen_run.path, tmp_path / "copy")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-100], lambda b: b[:90_000] + b"\7\7" + b[90_002:]]
)
def test_a_damaged_checkpoint_falls_back_to_the_one_before(copied_run, damage):
    newest = checkpoint_paths(copied_run)[-1]
    newest.write_bytes(damage(newest.read_bytes()))
    with pytest.warns(UserWarning, match="damaged"):
        assert srl.load_population(copied_run).agent_steps == 0


def test_a_newer_format_asks_for_an_upgrade(copied_run):
    newest = checkpoint_paths(copied_run)[-1]
    torch.save({**torch.load(newest), "format_version": 99}, newest)
    with pytest.raises(srl.InputError, match=r"format 99.*upgrade"):
        srl.load_population(copied_run)


class TouchesAFile:
    def __reduce__(self):
        return Path("touched").touch, ()


def test_loading_runs_no_code_from_the_file(tmp_path):
    torch.save({"format_version": 1, "config": TouchesAFile()}, "odd.pt")
    with pytest.raises(srl.InputError, match="no substrates-rl checkpoint"):
        srl.load_population("odd.pt")
    assert not Path("touched").exists()


def test_a_users_file_is_imported_only_when_it_is_named(tmp_path, cli):
    file = Path(shutil.copy(EXAMPLES / "my_encoder.py", tmp_path / "my énc.py"))
    run = srl.train(tiny_config(network={"encoder": f"{file}:TwoStrides"}), "run")
    original = file.read_text()
    file.write_text(f"{original}\nopen('imported', 'w').close()")
    commands = (["evaluate"], ["watch", "--out", "a.gif"], ["train", "--resume", "--out"])
    for command in commands:
        status, _, error = cli(*command, "run")
        assert (status, f"--trust '{file}'" in error) == (2, True)
    assert not Path("imported").exists()
    with pytest.warns(UserWarning, match="has changed"):
        srl.load_population(run, trust=file)
    Path("moved.py").write_text(original)
    assert cli("train", "--resume", "--out", "run", "--steps", 96, "--trust", "moved.py")[0] == 0
    scenario = f"{KITCHEN}_2"
    flags = ["--trust", "moved.py", "--episodes", 2, "--workers", 2, "--scenario", scenario]
    assert cli("evaluate", "run", *flags)[0] == 0


def test_an_agent_is_a_policy_whose_state_is_all_that_changes(kitchen_run):
    population = srl.load_population(kitchen_run)
    timestep = srl.make(KITCHEN, seed=0, **dict(population.observation)).reset()
    first = timestep._replace(observation=timestep.observation[0])
    policy = population.policies["agent_1"]
    random.seed(0)
    start = policy.initial_state()

    def play(state):
        return [(result := policy.step(first, state), state := result[1])[0][0] for _ in range(20)]

    assert play(start) == play(start) != play(policy.initial_state())
    with pytest.raises(srl.InputError, match=r"RGB with shape \(5, 5, 3\)"):
        policy.step(first._replace(observation=srl.make(KITCHEN).reset().observation[0]), start)


def test_a_field_with_a_default_may_be_missing_and_a_needed_one_may_not(copied_run):
    newest = checkpoint_paths(copied_run)[-1]
    contents = torch.load(newest)
    del contents["self_play_return"]
    torch.save(contents | {"a_later_field": 1}, newest)
    assert srl.load_population(copied_run).agent_steps == 64
    del contents["weights"]
    torch.save(contents, newest)
    with pytest.warns(UserWarning, match="damaged"):
        assert srl.load_population(copied_run).agent_steps == 0
