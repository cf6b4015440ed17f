"""Policies made elsewhere play as they would in Melting Pot, however episodes are batched."""

import dataclasses
import random
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runs.provenance import Provenance
from tests.helpers import KITCHEN, tiny_config

pytestmark = pytest.mark.usefixtures("short_episodes")
SCENARIO = f"{KITCHEN}:focal_minority"


class Recorder(srl.NoopPolicy):
    """Keeps its state on `self`, and draws from every global generator."""

    def __init__(self):
        self.episodes = []

    def initial_state(self):
        self.episodes.append([])

    def step(self, timestep, prev_state):
        assert timestep.first() == (not self.episodes[-1])
        self.episodes[-1].append((random.random(), np.random.random(), torch.rand(1).item()))
        return 0, None


def test_an_episode_is_the_same_however_many_are_played():
    policies = {count: Recorder() for count in (1, 3, 7)}
    for count, policy in policies.items():
        srl.evaluate(policy, SCENARIO, episodes=count)
        assert policy.episodes == policies[1].episodes + policy.episodes[1:]
    assert policies[7].episodes[:3] == policies[3].episodes
    assert len({episode[0] for episode in policies[7].episodes}) == 7


def test_each_training_environment_has_its_own_copy_of_a_co_player():
    policy = Recorder()
    srl.train(tiny_config(co_players={"seats": [1], "policies": policy}, steps=32))
    assert list(map(len, policy.episodes)) == [13, 4]


def test_a_file_and_its_neighbour_may_import_melting_pots_policy(cli):
    Path("base.py").write_text("from meltingpot.python.utils.policies.policy import Policy")
    Path("p.py").write_text(
        "import base, meltingpot.utils.policies.fixed_action_policy\n"
        "def make():\n"
        "    made = meltingpot.utils.policies.fixed_action_policy.FixedActionPolicy(1)\n"
        "    assert isinstance(made, base.Policy)\n"
        "    return made\n"
    )
    status, _, error = cli("evaluate", "p.py:make", "--scenario", SCENARIO, "--episodes", 1)
    assert (status, "meltingpot" in sys.modules) == (0, False), error


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def make(path, env): pass", "must take no arguments"),
        ("def make(): return 1 / 0", "(line 2): ZeroDivisionError"),
        ("def make(): pass", "NoneType is no population"),
        ("class make(srl.NoopPolicy):\n def step(self, timestep): pass", "step(timestep, state)"),
        ("import no_such_package", "Install it"),
    ],
)
def test_a_file_that_cannot_work_gets_a_message(cli, code, message):
    Path("p.py").write_text(f"import substrates_rl as srl\n{code}")
    status, _, error = cli("evaluate", "p.py:make", "--scenario", SCENARIO, "--episodes", 1)
    assert (status, message in error) == (2, True), error


class Wrapper(srl.NoopPolicy):
    def __init__(self, inner):
        self.inner = inner


def test_a_runs_policies_keep_its_marks(kitchen_run):
    stored = dataclasses.replace(
        load_checkpoint(kitchen_run.path), provenance=Provenance(trained_with_bots=True)
    )
    population = srl.Population(kitchen_run.path, checkpoint=stored)
    for policies in (population.policies, {"mine": Wrapper(population.policies["agent_0"])}):
        wrapped = srl.PolicyPopulation(policies, observation=population.observation)
        assert "official bots" in srl.evaluate(wrapped, SCENARIO, episodes=1).caveats[0]


def test_a_background_by_seat_is_refused():
    with pytest.raises(srl.InputError, match="table by role"):
        srl.make(srl.CustomScenario(substrate=KITCHEN, background={1: "noop"}))
