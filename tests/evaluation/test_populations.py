"""A score belongs to the population that earned it."""

import json
import socket
from pathlib import Path

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.plugins.content import content_sha256
from tests.helpers import KITCHEN, python, tiny_config

BRIEF = {"episodes": 2, "workers": 1, "substrate_options": {"episode_length": 5}}
IN_KITCHEN = BRIEF | {"substrate": KITCHEN}
STORED = """
import pathlib
import numpy as np

class Stored:
    def initial_state(self):
        return int(np.load(pathlib.Path(__file__).parent / "weights.npy"))
    def step(self, timestep, state):
        return state, state
    def close(self):
        with open("closed.txt", "a") as file:
            file.write("x")
"""


class Steady:
    def __init__(self, action):
        self.weights = np.array([action])

    def initial_state(self):
        return None

    def step(self, timestep, state):
        return int(self.weights[0]), state

    def close(self):
        raise AssertionError("Closing an object is left to its owner.")


def first_action(trace):
    return float(trace.actions[0, 0])


def actions_in(result):
    return [row["measures"]["first_action"]["mean"] for row in result.scenarios]


def evaluate(population, **more):
    return srl.evaluate(population, "self_play", **IN_KITCHEN | more)


def test_two_objects_of_one_class_each_play_and_are_not_pooled():
    result = evaluate([Steady(1), Steady(2)], out="scores", measures=first_action)
    assert actions_in(result) == [1, 2]
    assert result.suite is None
    assert [variant["runs"] for variant in result.variants] == [1, 1]
    assert len({row["variant"] for row in result.rows()}) == 2


def test_only_an_equal_object_resumes():
    evaluate(Steady(1), out="scores")
    journal = Path("scores/journal.jsonl").read_text()
    evaluate(Steady(1), out="scores", resume=True)
    assert Path("scores/journal.jsonl").read_text() == journal
    with pytest.raises(srl.InputError, match="another population"):
        evaluate(Steady(2), out="scores", resume=True)


def test_what_cannot_be_identified_is_scored_and_does_not_resume():
    policy = Steady(1)
    with socket.socket() as policy.connection:
        evaluate(policy, out="scores")
        with pytest.raises(srl.InputError, match="state that cannot be read"):
            evaluate(policy, out="scores", resume=True)


def test_a_factory_counts_with_the_weights_that_it_reads_and_is_closed():
    Path("mine.py").write_text(STORED)
    np.save("weights.npy", 1)
    evaluate("mine.py:Stored", out="scores")
    assert Path("closed.txt").exists()
    evaluate("mine.py:Stored", out="scores", resume=True)
    np.save("weights.npy", 2)
    with pytest.raises(srl.InputError, match="another population"):
        evaluate("mine.py:Stored", out="scores", resume=True)


def test_a_hash_is_the_same_in_another_process():
    code = """
import torch
from substrates_rl.plugins.content import content_sha256
class Mine(torch.nn.Linear):
    names = {"a", "b", "c"}
    def step(self, x):
        return x in {"left", "right"}
torch.manual_seed(0)
print(content_sha256(Mine(3, 2)))
"""
    first, second = (python(code, PYTHONHASHSEED=seed).stdout.strip() for seed in "12")
    assert first == second
    assert len(first) == len(content_sha256(0))


def test_exports_are_told_apart_and_resume(cli):
    for seed in (0, 1):
        srl.export(srl.train(tiny_config(seed=seed)), f"export_{seed}")
    evaluate("export_0/policy.py:make", out="scores")
    evaluate("export_0/policy.py:make", out="scores", resume=True)
    with pytest.raises(srl.InputError, match="another population"):
        evaluate("export_1/policy.py:make", out="scores", resume=True)


def test_an_export_keeps_its_roles_and_refuses_a_game_that_does_not_fit():
    srl.export("zoo:daycare", "exported")
    rows = srl.evaluate("exported/policy.py:make", "self_play", **BRIEF | {"episodes": 8}).rows()
    assert len({(row["role"], row["policy"]) for row in rows}) == 2
    with pytest.raises(srl.InputError, match=r"trained on daycare and cannot play .*coop_mining"):
        srl.evaluate("exported/policy.py:make", "coop_mining:self_play", **BRIEF)


def test_only_the_seeds_of_a_variant_are_pooled(cli):
    for core in ("gru", "lstm"):
        for seed in (0, 1):
            srl.train(tiny_config(seed=seed, network={"core": core}), f"runs/{core}{seed}")
    flags = ["runs", "--scenario", "self_play", "--episodes", 2, "--workers", 1]
    flags += ["--substrate-options", "episode_length=5"]
    report = json.loads(cli("evaluate", *flags, "--json")[1])
    assert report["suite"] is None
    assert [(x["name"], x["runs"]) for x in report["variants"]] == [
        ("core=gru", 2),
        ("core=lstm", 2),
    ]
    assert [x["variant"] for x in report["scenarios"]] == ["core=gru", "core=lstm"]
    assert "Variant core=lstm" in cli("evaluate", *flags)[1]


def test_snapshots_and_copies_are_no_seeds():
    run = srl.train(tiny_config(snapshot_steps=32), "run")
    assert {x["runs"] for x in evaluate("run@all").variants} == {1}
    assert [x["runs"] for x in evaluate([run, srl.train(tiny_config(), "twin")]).variants] == [1, 1]


def test_a_policy_gets_each_episodes_last_timestep():
    class Watching(Steady):
        def step(self, timestep, state):
            seen.append(timestep.step_type.name)
            return 0, state

    seen = []
    evaluate(Watching(0), episodes=1)
    assert seen == ["FIRST"] * 2 + ["MID"] * 8 + ["LAST"] * 2


@pytest.mark.parametrize("substrate", ["daycare", "predator_prey__open"])
def test_a_population_has_nothing_to_fear_from_itself(substrate):
    options = {"episode_length": 60}
    result = srl.schelling(
        *[f"zoo:{substrate}"] * 2, episodes=2, workers=1, substrate_options=options
    )
    assert any(result.cooperators)
    assert result.cooperators == result.defectors
    assert not (result.fear or result.greed)
