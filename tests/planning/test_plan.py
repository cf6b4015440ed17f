import json
import re
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl._util.nesting import merge, nested
from substrates_rl.planning import plan as planning
from substrates_rl.planning.footprint import Footprint
from substrates_rl.planning.resolve import resolve
from substrates_rl.runtime.resources import memory_limits
from substrates_rl.training.trainer import Trainer
from tests.helpers import ARENA, EXAMPLES, KITCHEN, tiny_config


def test_the_arithmetic_of_the_default_job(cli, tmp_path):
    plan = json.loads(cli("plan", ARENA, "--json")[1])
    keys = ("agent_steps_per_update", "sequences_per_minibatch", "gradient_steps_per_update")
    assert [plan[key] for key in (*keys, "updates", "networks")] == [8192, 8, 8, 123, 8]
    convolutions, mlp = 16 * (192 + 1) + 32 * (256 + 1), 64 * (2048 + 1) + 64 * (64 + 1)
    assert plan["parameters"] == convolutions + mlp + 512 * (64 + 4 + 8 + 128 + 1) + 9 * (128 + 1)
    status, text, _ = cli("plan", ARENA)
    assert status == 0
    assert re.search(r"rollout.RGB +uint16 \[8, 128, 8, 11, 11\] +1,982,464 +cpu", text)
    assert "8,192 agent steps = 8 environments × 128 steps × 8 players" in text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "changes",
    [
        {"network": {"fast_path": False, "sharing": "all"}},
        {"network": {"core": f"{EXAMPLES}/my_core.py:Window"}, "heads": ["mappo"], "agents": 3},
        {"observation": {"observe": ["LAYER", "RGB"], "allow_privileged": True}},
        {"observation": {"observe": ["COLLECTIVE_REWARD"]}, "co_players": {"seats": [0]}},
    ],
)
def test_the_buffers_bytes_are_those_that_training_allocates(changes):
    plan = srl.plan(config := tiny_config(**changes))
    with Trainer(resolve(config)) as trainer:
        line, memory = trainer.update(), trainer.buffer.memory
        arrays = {f"rollout.{name}": memory[name] for name in memory.specs}
        arrays |= {name: trainer.parameters[name] for name in trainer.parameters.specs}
    assert {b.name: b.bytes for b in plan.buffers} == {n: a.nbytes for n, a in arrays.items()}
    assert plan.agent_steps_per_update == line["agent_steps"]


def test_a_job_that_cannot_fit_is_refused_with_the_largest_that_does(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(planning, "usable_memory", lambda: 4 * 10**9)
    monkeypatch.setattr(Footprint, "measured", lambda job: Footprint(10**8, 10**6, 10**5))
    flags = [KITCHEN, "--envs", 100, "--rollout-steps", 9600, "--minibatches", 12, "--workers", 1]
    status, _, error = cli("train", *flags)
    assert (status, "4.0 GB can be used" in error, list(tmp_path.iterdir())) == (2, True, [])
    assert cli("plan", *flags)[::2] == (2, error)
    offers = {key: int(value) for key, value in re.findall(r"([a-z.]+) = (\d+)", error)}
    assert set(offers) == {"rollout.envs", "rollout.steps"}
    given = {"substrate": KITCHEN, "workers": 1, "ppo": {"minibatches": 12}}
    given["rollout"] = {"envs": 100, "steps": 9600}
    for key, next_valid in {"rollout.envs": 1, "rollout.steps": 96}.items():
        sizes = [merge(given, nested({key: offers[key] + more})) for more in (0, next_valid)]
        assert [srl.plan(srl.Config(**size)).misfit is None for size in sizes] == [True, False]


def test_counts_have_their_plurals(cli):
    assert "2 epochs × 4 minibatches" in cli("plan", KITCHEN)[1]


def test_the_largest_sizes_are_refused_before_anything_is_allocated(cli):
    status, _, error = cli("train", ARENA, "--envs", 4096, "--rollout-steps", 96_000)
    assert (status, "TB of memory on the cpu" in error) == (2, True)


def test_it_plans_a_resumed_run_with_its_stored_config(cli, kitchen_run):
    plan = json.loads(cli("plan", "--resume", "--out", kitchen_run.path, "--json")[1])
    assert plan["config"] == kitchen_run.config.as_dict()


def test_a_control_groups_memory_limit_counts():
    contents = {"job/memory.max": "8000", "job/step/memory.max": "max", "groups": "0::/job/step"}
    Path("job/step").mkdir(parents=True)
    for name, text in contents.items():
        Path(name).write_text(f"{text}\n")
    assert memory_limits(Path(), Path("groups")) == [8000]


@pytest.mark.parametrize("command", ["train", "plan", "check"])
def test_weights_that_cannot_fit_are_refused_before_a_network_is_built(cli, monkeypatch, command):
    monkeypatch.delattr("substrates_rl.planning.resolve.Network")
    status, _, error = cli(command, "--agents", 1024, "--mlp", 8192, 8192, 8192)
    assert (status, "for the weights alone" in error) == (2, True)
