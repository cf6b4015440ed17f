import pickle
import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.networks.actor import Actor
from tests.helpers import ARENA, EXAMPLES, KITCHEN, python, random_actions, tiny_config

DUEL = "prisoners_dilemma_in_the_matrix__repeated"
CASES = {
    "paper": (DUEL, {"network": {"sharing": "all"}}),
    "area": (
        KITCHEN,
        {"observation": {"sprite_size": 1, "rescale": "area"}, "network": {"core": "gru"}},
    ),
    "layer": (
        KITCHEN,
        {
            "network": {"encoder": "attention", "core": "lstm_mlp", "sharing": "all"},
            "ppo": {"learning_rate": 1e-6},  # Or the scaled policy below has only one action.
        },
    ),
    "cells": (
        DUEL,
        {
            "observation": {"observe": ["CELLS", "INVENTORY", "REWARD"]},
            "network": {"core": "mingru", "sharing": "all", "layer_norm": True},
            "league": "diverse",
        },
    ),
    "own": (
        KITCHEN,
        {
            "algorithm": "dqn",
            "network": {
                "sharing": "all",
                "core": f"{EXAMPLES}/my_core.py:Window",
                "encoder": f"{EXAMPLES}/my_encoder.py:TwoStrides",
            },
        },
    ),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", CASES)
def test_probabilities_match_ours_over_a_whole_episode_of_stock_timesteps(case, monkeypatch):
    substrate, changes = CASES[case]
    population = srl.train(tiny_config(substrate, **changes)).population
    # An untrained policy is nearly uniform, which would hide any mismatch.
    population.network.layout.views(population.weights)["policy.weight"].mul_(100)
    made = runpy.run_path(str(srl.export(population, "out") / "policy.py"))["make"]()
    assert isinstance(made, dict) == (len(set(population.networks)) > 1)
    name = population.names[-1]
    theirs, ours = made[name] if isinstance(made, dict) else made, population.policies[name]
    decisions, act = [], Actor.act
    monkeypatch.setattr(Actor, "act", lambda *args: decisions.append(act(*args)) or decisions[-1])
    stock, adapted = (
        srl.make(substrate, seed=0),
        srl.make(substrate, seed=0, **dict(population.observation)),
    )
    steps, states, found = [stock.reset(), adapted.reset()], [], []
    for policy in (theirs, ours):
        random.seed(0)
        states.append(policy.initial_state())
    moves = random_actions(stock.adapter.substrate, 6000)
    while not steps[0].last():
        seen = [
            t._replace(observation=t.observation[0], reward=t.reward and t.reward[0]) for t in steps
        ]
        found.append(theirs.probabilities(seen[0], states[0]))
        (action, states[0]), (same, states[1]) = (
            theirs.step(seen[0], states[0]),
            ours.step(seen[1], states[1]),
        )
        assert action == same
        steps = [env.step(moves[len(found)]) for env in (stock, adapted)]
    expected = np.exp([decision.logits[0, 0] for decision in decisions])
    np.testing.assert_allclose(found, expected, atol=1e-5, rtol=0)
    assert (len(found) >= 1000, expected.std(0).max() > 0.01) == (True, True)


ALONE = """
import pickle, sys
for name in ("substrates_rl", "encoders", "scenarios", "torch", "numba", "onnx"):
    sys.modules[name] = None
sys.path.insert(0, "moved")
import policy
with pickle.loads(pickle.dumps(policy.make())) as agent:
    print(agent.step(pickle.load(open("timestep", "rb")), agent.initial_state())[0], policy.roles())
"""


def test_an_export_runs_without_this_package_and_evaluates(cli, short_episodes):
    run = srl.train(tiny_config(ARENA, network={"sharing": "role", "encoder": "cells"}), "run")
    assert cli("export", "run", "--out", "out")[0] == 0
    assert "is not empty" in cli("export", "run", "--out", "out")[2]
    Path("out").rename("moved")
    timestep = srl.make(ARENA).reset()
    Path("timestep").write_bytes(
        pickle.dumps(timestep._replace(observation=timestep.observation[0]))
    )
    result = python(ALONE)
    assert result.stdout[1:].strip() == "{'agent_0': ['default']}", result.stderr
    assert str(Path(torch.__file__).parent).encode() not in Path("moved/agent_0.onnx").read_bytes()
    scores = srl.evaluate(
        "moved/policy.py:make", "self_play", substrate=run.config.substrate, episodes=1, workers=1
    )
    assert scores.scenarios[0]["episodes"] == 1


def test_what_stock_melting_pot_cannot_show_is_refused(kitchen_run, privileged_run):
    for population, reason in (
        (kitchen_run, "--rescale area"),
        (privileged_run, "privileged"),
        ("random", "only a run"),
    ):
        with pytest.raises(srl.InputError, match=reason):
            srl.export(population, "out")
    assert not Path("out").exists()
