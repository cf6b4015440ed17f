import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.runs.checkpoint import checkpoint_paths
from tests.helpers import ARENA, KITCHEN, tiny_config

PRIVILEGED = ["LAYER", "layer", "WORLD.RGB", "POSITION", "INTERACTION_INVENTORIES"]


@pytest.mark.parametrize("key", PRIVILEGED)
@pytest.mark.parametrize("build", [srl.make, srl.parallel_env, srl.gym_env])
def test_environments_refuse_without_the_opt_in(build, key):
    with pytest.raises(srl.PrivilegedObservationError, match=f"{key.upper()}.*allow_privileged"):
        build(ARENA, observe=["RGB", key])


@pytest.mark.parametrize("key", PRIVILEGED)
def test_the_opt_in_gives_the_observation(key):
    env = srl.make(ARENA, observe=["RGB", key], allow_privileged=True, seed=0)
    env.observation_spec()[0][key.upper()].validate(env.reset().observation[0][key.upper()])


def test_configs_refuse(tmp_path):
    (tmp_path / "c.toml").write_text('[observation]\nobserve = ["LAYER"]')
    with pytest.raises(srl.PrivilegedObservationError, match="invisible"):
        srl.Config.load("c.toml")
    with pytest.raises(srl.PrivilegedObservationError):
        srl.Config(observation={"observe": ["LAYER"]})
    with pytest.raises(srl.PrivilegedObservationError):
        srl.train(tiny_config(network={"encoder": "layers"}))


def test_a_spec_that_skipped_validation_is_still_refused():
    spec = srl.AdapterSpec().model_copy(update={"observe": ("LAYER",)})
    with pytest.raises(srl.PrivilegedObservationError):
        srl.evaluate(srl.NoopPolicy(), substrate=KITCHEN, observation=spec)


@pytest.mark.parametrize("flags", [["--observe", "RGB", "LAYER"], ["--encoder", "layers"]])
def test_the_command_line_refuses(cli, flags, tmp_path):
    status, _, error = cli("train", KITCHEN, *flags)
    assert status == 2
    assert "--allow-privileged" in error
    assert not list(tmp_path.iterdir())


def test_the_default_is_all_that_scenarios_permit():
    keys = set(srl.make(ARENA).observation_spec()[0])
    assert keys == {"RGB", "INVENTORY", "READY_TO_SHOOT", "COLLECTIVE_REWARD"}


def test_a_privileged_run_is_marked_for_good(privileged_run):
    assert "PRIVILEGED" in (privileged_run.path / "config.toml").read_text()
    assert all(torch.load(path)["privileged"] for path in checkpoint_paths(privileged_run.path))
    assert srl.load_population(privileged_run).privileged
    laundered = srl.Config(observation={"observe": ["RGB"]}, network={"encoder": "conv8x8"})
    with pytest.raises(srl.InputError, match="cannot resume"):
        srl.train(laundered, privileged_run.path, resume=True)


def test_an_opt_in_that_goes_unused_marks_nothing():
    assert not srl.train(tiny_config(observation={"allow_privileged": True})).privileged


def test_ones_own_reward_is_permitted_and_is_the_timesteps():
    env, seen = srl.make("coins", observe=["RGB", "REWARD"], seed=0), []
    assert [observation["REWARD"] for observation in env.reset().observation] == [0, 0]
    for actions in np.random.default_rng(0).integers(7, size=(290, 2)):
        timestep = env.step(actions)
        seen.append([observation["REWARD"] for observation in timestep.observation])
        assert seen[-1] == list(timestep.reward)
    assert np.any(seen)
    assert "REWARD" not in srl.make("coins").adapter.keys
    run = srl.train(tiny_config("coins", observation={"observe": ["RGB", "REWARD"]}))
    assert srl.evaluate(run, "self_play", episodes=1, workers=1).official
    policy = run.population.policies["agent_0"]
    stock = timestep._replace(observation={"RGB": timestep.observation[0]["RGB"]})
    states = [
        policy.step(stock._replace(reward=r), policy.initial_state())[1][0].state[0]
        for r in (0.0, 1.0)
    ]
    assert not np.array_equal(*states)
