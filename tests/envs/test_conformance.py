import numpy as np
import pytest
from absl.testing import absltest
from dm_env import test_utils
from gymnasium.utils.env_checker import check_env, data_equivalence
from pettingzoo.test import parallel_api_test

import substrates_rl as srl
from tests.helpers import ARENA, KITCHEN

pytestmark = pytest.mark.filterwarnings("error")


class TestDmEnvToATruncation(test_utils.EnvironmentTestMixin, absltest.TestCase):
    def make_object_under_test(self):
        return srl.make(KITCHEN, sprite_size=2, rescale="area", seed=0)

    def make_action_sequence(self):
        yield from np.random.default_rng(0).integers(7, size=(1200, 2)).tolist()


class TestDmEnvToATermination(TestDmEnvToATruncation):
    def make_object_under_test(self):
        return srl.make("coins", seed=2)


@pytest.mark.parametrize(("name", "discount"), [(KITCHEN, 1), ("coins", 0)])
def test_the_last_discount_tells_truncation_from_termination(name, discount):
    env = srl.make(name, seed=2)
    timestep = env.reset()
    assert (timestep.reward, timestep.discount) == (None, None)
    for _ in range(1200):  # As many as the conformance tests take.
        if (timestep := env.step([0, 0])).last():
            break
    assert (timestep.last(), timestep.discount) == (True, discount)
    assert env.step([0, 0]).first()


@pytest.mark.parametrize("name", [KITCHEN, "coins", "lab2d/running_with_scissors"])
def test_pettingzoos_own_test_over_whole_episodes(name):
    parallel_api_test(srl.parallel_env(name, seed=0), num_cycles=5001)


@pytest.mark.parametrize(
    ("name", "spec"), [(ARENA, {"sprite_size": 1, "rescale": "area"}), (KITCHEN, {})]
)
def test_pettingzoo_and_dm_env_play_the_same_whole_episode(name, spec):
    zoo, dm = srl.parallel_env(name, **spec), srl.make(name, seed=5, **spec)
    zoo.reset(seed=5), dm.reset()
    generator = np.random.default_rng(0)
    while zoo.agents:
        actions = generator.integers(8, size=len(zoo.agents))
        seen, rewards, died, cut, _ = zoo.step(dict(zip(zoo.agents, actions, strict=True)))
        timestep = dm.step(actions)
        assert list(rewards.values()) == timestep.reward
        assert seen["player_1"] in zoo.observation_space("player_1")
        for key, value in timestep.observation[1].items():
            assert (seen["player_1"][key] == value).all()
    assert timestep.last()
    assert (died["player_0"], cut["player_0"]) == (name == ARENA, name == KITCHEN)
    with pytest.raises(srl.InputError, match="reset"):
        zoo.step({})


def test_episodes_differ_but_a_seed_repeats_them():
    env = srl.parallel_env(ARENA)
    first, second, again = env.reset(seed=1)[0], env.reset()[0], env.reset(seed=1)[0]
    assert data_equivalence(first, again, exact=True)
    assert not data_equivalence(first, second, exact=True)


@pytest.mark.parametrize("actions", [[-1, 0], [0, 8], [0], [0, 0.5], 3, [[0], [0]], {0: 1, 1: 1}])
def test_bad_actions_are_refused(actions):
    env = srl.make(KITCHEN, seed=0)
    env.reset()
    with pytest.raises(srl.InputError, match=r"from 0 to 7|list of 2 actions"):
        env.step(actions)


def test_roles_set_the_players():
    env = srl.make("predator_prey__open", roles=["prey", "predator", "prey"])
    assert (len(env.reset().observation), env.roles) == (3, ["prey", "predator", "prey"])


@pytest.mark.parametrize(("name", "players"), [("coins", 3), (KITCHEN, 9), (ARENA, 300)])
def test_more_players_than_fit_are_refused(name, players):
    with pytest.raises(srl.InputError, match=f"{players} players"):
        srl.make(name, roles=["default"] * players)


@pytest.mark.parametrize("others", ["random", "policy", "run"])
def test_gymnasiums_own_test(others, kitchen_run):
    choices = {"policy": srl.RandomPolicy(8), "run": kitchen_run.population}
    others = choices.get(others, others)
    check_env(srl.gym_env(KITCHEN, seat=1, others=others), skip_render_check=True)


def test_a_gym_seat_sees_what_that_seat_sees_in_the_whole_game():
    one = srl.gym_env(ARENA, seat=3, others="noop", seed=2, render_mode="rgb_array")
    whole = srl.make(ARENA, seed=2)
    one.reset(), whole.reset()
    for action in np.random.default_rng(0).integers(8, size=50):
        expected = whole.step(action * (np.arange(8) == 3)).observation[3]["RGB"]
        np.testing.assert_array_equal(one.step(action)[0]["RGB"], expected)
    np.testing.assert_array_equal(one.render(), whole.render())


@pytest.mark.parametrize("build", [srl.make, srl.parallel_env, srl.gym_env])
def test_an_official_scenario_says_that_it_is_the_test_set(build):
    with pytest.warns(srl.TestSetWarning, match="training on the test set") as caught:
        build(f"{KITCHEN}_2").reset()
    assert caught[0].filename == __file__


def test_a_scenario_gives_its_focal_seats_only(bots):
    with pytest.warns(srl.TestSetWarning):
        env = srl.parallel_env(f"{KITCHEN}_0", bots=bots, sprite_size=1, seed=0)
    assert env.possible_agents == ["player_0"]
    parallel_api_test(env, num_cycles=1001)
    assert len(srl.parallel_env("clean_up:focal_majority").possible_agents) == 6


def test_state_is_the_whole_map_and_needs_the_opt_in():
    env = srl.parallel_env("commons_harvest__open", allow_privileged=True)
    assert "WORLD.RGB" not in env.reset(seed=0)[0]["player_0"]
    assert env.state_space.contains(env.state())
    assert env.state().shape == (144, 192, 3)
    guarded = srl.parallel_env("commons_harvest__open")
    guarded.reset()
    assert not hasattr(guarded, "state_space")
    with pytest.raises(srl.PrivilegedObservationError):
        guarded.state()
