"""The environments in other people's hands: copied, registered, and in other processes."""

import copy
import pickle
import sys
from unittest import mock

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env, data_equivalence
from jupyter_client.manager import start_new_kernel

import substrates_rl as srl
from tests.helpers import ARENA, KITCHEN, REPOSITORY, python

KITCHEN_ID = f"substrates_rl.gym:MeltingPot/{KITCHEN}-v0"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
@pytest.mark.parametrize("face", ["dm", "parallel", "gym", "gym with an agent"])
def test_a_copy_goes_on_from_the_same_step(face, clone, arena_run):
    privileged = {"observe": ["RGB", "LAYER"], "allow_privileged": True}
    agent = arena_run.population.policies["agent_0"]
    env, as_action = {
        "dm": lambda: (srl.make(ARENA, seed=1, **privileged), list),
        "parallel": lambda: (
            srl.parallel_env(ARENA, seed=1),
            lambda row: {f"player_{seat}": action for seat, action in enumerate(row)},
        ),
        "gym": lambda: (srl.gym_env(ARENA, others=arena_run.population, seed=1), max),
        "gym with an agent": lambda: (srl.gym_env(ARENA, others=agent, seed=1), min),
    }[face]()

    def play(env):
        rows = np.random.default_rng(0).integers(8, size=(15, 8))
        return [tuple(env.step(as_action(row))) for row in rows]

    assert data_equivalence(tuple(clone(env).reset()), tuple(env.reset()), exact=True)
    play(env)
    other = clone(env)
    assert data_equivalence(play(other), play(env), exact=True)
    assert data_equivalence(tuple(other.reset()), tuple(env.reset()), exact=True)


def test_copies_of_an_environment_without_a_seed_play_different_episodes():
    env = srl.parallel_env(ARENA)
    assert not data_equivalence(copy.deepcopy(env).reset(), env.reset(), exact=True)


@pytest.mark.filterwarnings("error")
def test_gymnasium_makes_and_checks_a_registered_substrate():
    env = gymnasium.make(KITCHEN_ID, seat=1, sprite_size=2, render_mode="rgb_array")
    check_env(env.unwrapped)
    assert env.reset()[0]["RGB"].shape == (10, 10, 3)
    assert env.render().ndim == 3
    assert sum(name.startswith("MeltingPot/") for name in gymnasium.registry) == 52


def test_gymnasium_collects_frames():
    env = gymnasium.make(KITCHEN_ID, render_mode="rgb_array_list")
    env.reset()
    env.step(0)
    assert [frame.ndim for frame in env.render()] == [3, 3]
    with pytest.raises(srl.InputError, match=r"gymnasium\.make"):
        srl.gym_env(KITCHEN, render_mode="rgb_array_list")


@pytest.mark.filterwarnings("ignore:.*HumanRendering")
def test_gymnasium_draws_each_step_in_a_window(monkeypatch):
    monkeypatch.setitem(sys.modules, "pygame", pygame := mock.MagicMock())
    env = gymnasium.make(KITCHEN_ID, render_mode="human")
    env.reset()
    env.step(0)
    assert (env.render_mode, env.render(), pygame.display.flip.call_count) == ("human", None, 2)
    env.close()


def test_vectors_of_environments_agree_under_fork_and_spawn():
    result = python(
        "import gymnasium, hashlib\n"
        "for method in (None, 'fork', 'spawn'):\n"
        "    mode, more = ('async', {'context': method}) if method else ('sync', {})\n"
        f"    envs = gymnasium.make_vec({KITCHEN_ID!r}, 2, mode, more)\n"
        "    envs.reset(seed=3)\n"
        "    seen = [envs.step([a, 7 - a])[0]['RGB'].tobytes() for a in range(8)]\n"
        "    print(hashlib.sha256(b''.join(seen)).hexdigest())\n"
        "    envs.close()"
    )
    digests = result.stdout.split()
    assert (len(digests), len(set(digests))) == (3, 1), result.stderr


NOTEBOOK = f"""
import substrates_rl as srl

class Bonus(srl.Reward):
    def __call__(self, step):
        return step.rewards + 1

env = srl.gym_env({KITCHEN!r}, render_mode="rgb_array")
env.reset()
sizes = dict(rollout=dict(envs=2, steps=8), ppo=dict(sequence_length=4), steps=32, workers=2)
run = srl.train(srl.Config(substrate={KITCHEN!r}, reward=Bonus, **sizes), progress=True)
print("got", env.render().ndim, run.metrics[0]["largest_reward"] > 0, len(run.population))
"""


def test_a_notebook_trains_on_two_workers_with_a_class_from_a_cell(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(REPOSITORY))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    manager, client = start_new_kernel()  # It listens on 127.0.0.1.
    messages = []
    try:
        reply = client.execute_interactive(NOTEBOOK, output_hook=messages.append, timeout=200)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["content"]["status"] == "ok", reply["content"]
    assert "got 3 True 2" in "".join(m["content"].get("text", "") for m in messages)


@pytest.mark.parametrize("action", [-1, 8, 1.5, None, "1", [1, 2], np.zeros((2, 2), int)])
def test_a_bad_action_is_refused_and_the_episode_goes_on(action):
    one, both = srl.gym_env(KITCHEN), srl.parallel_env(KITCHEN)
    one.reset(), both.reset()
    with pytest.raises(srl.InputError, match="from 0 to 7"):
        one.step(action)
    with pytest.raises(srl.InputError, match="player 1 must be a whole number from 0 to 7"):
        both.step({"player_0": 0, "player_1": action})
    assert one.step(np.int32(7))[2:4] == (False, False)


def test_a_step_before_the_start_or_after_the_end_is_refused(short_episodes):
    env = srl.gym_env(KITCHEN)
    with pytest.raises(srl.InputError, match="reset"):
        env.step(0)
    env.reset()
    while not env.step(0)[3]:
        pass
    with pytest.raises(srl.InputError, match="reset"):
        env.step(0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"roles": ["cook", "cook"]}, "unknown role 'cook'"),
        ({"roles": [["default"]]}, "unknown role"),
        ({"roles": []}, "one role a player"),
        ({"roles": 2}, "one role a player"),
        ({"roles": ["default"] * 10**6}, "the limit is 256"),
        ({"sprite_size": 0}, "1, 2, 4, 8"),
        ({"sprite": 1}, "sprite_size"),
        ({"seed": "one"}, "seed must be"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(srl.InputError, match=message):
        srl.make(KITCHEN, **arguments)


def test_only_a_steps_infos_hold_events():
    env = srl.parallel_env("commons_harvest__open", seed=0)
    assert not any(env.reset()[1].values())
    for actions in np.random.default_rng(0).integers(8, size=(50, 7)):
        *_, infos = env.step(dict(zip(env.agents, actions, strict=True)))
        if any(env.events().values()):
            break
    assert any(info["events"] for info in infos.values())
    assert env.events() == {agent: info["events"] for agent, info in infos.items()}


def test_torchrl_plays_whole_episodes_and_events_stay_at_hand():
    torchrl = pytest.importorskip("torchrl.envs")
    env = srl.parallel_env("commons_harvest__open", substrate_options={"episode_length": 60})
    wrapped, eaten = torchrl.PettingZooWrapper(env, categorical_actions=True, seed=0), []
    torchrl.check_env_specs(wrapped)

    def count(*_):
        eaten.extend(events.get("edible_consumed", 0) for events in env.events().values())

    steps = wrapped.rollout(99, callback=count)
    count()
    assert len(steps) == 60 and steps["next", "truncated"][-1]
    assert steps["next", "player", "reward"].sum() == sum(eaten) > 0
