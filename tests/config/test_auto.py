import pickle
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.config.recipes import find_recipe
from substrates_rl.engine.catalogue import melting_pot_names
from substrates_rl.planning.resolve import resolve
from substrates_rl.sweeps.grid import read_sweep
from tests.helpers import KITCHEN

TIED = [
    {"network": {"encoder": "narrow"}},
    {"observation": {"sprite_size": 1}},
    {"rollout": {"envs": 4, "steps": 16}},
    {"co_players": {"seats": [1]}},
    {"reward": "prosocial", "reward_options": {}},
    {"agents": 4},
]
pytestmark = pytest.mark.filterwarnings("ignore:no reward has been seen")


def config(recipe, **values):
    return srl.Config(**{"substrate": KITCHEN, "recipe": recipe, **values})


def test_auto_is_the_zoos_recipe_with_any_seed_budget_and_machine():
    values = {"seed": 7, "seconds": 60, "workers": 1, "out": "a", "evaluate_steps": 100}
    assert config(" Auto", **values) == config("zoo", **values) != config("basic", **values)
    assert config("auto").replace(**values) == config("zoo").replace(**values)
    assert resolve(config("auto")).config.observation.observe == ("CELLS", "REWARD")


@pytest.mark.parametrize("values", TIED)
def test_auto_is_the_basic_recipe_once_what_is_learned_changes(values):
    assert config("auto", **values) == config("basic", **values)
    for given in ({"seed": 3}, {"steps": 99}, {"seconds": 5}):
        auto = pickle.loads(pickle.dumps(config("auto", **given).replace(workers=1)))
        assert auto.replace(**values) == config("basic", workers=1, **given).replace(**values)
    assert config("zoo", **values).network.layer_norm


def test_the_command_says_which_key_made_auto_basic(cli):
    command = "plan", KITCHEN, "--recipe", "auto"
    assert "Since you set network.encoder," in cli(*command, "--encoder", "narrow")[2]
    assert "Since" not in cli(*command, "--seed", 3)[2]


@pytest.mark.parametrize("substrate", ["chemistry__mine.py", "lab2d/pushbox"])
def test_other_substrates_have_only_basic_recipes(substrate):
    assert find_recipe("auto", substrate).kind == "basic"
    with pytest.raises(srl.InputError, match="use --recipe basic"):
        find_recipe("zoo", substrate)


def test_a_zoo_recipe_for_one_substrate_names_it():
    assert srl.Config(recipe="zoo_daycare") == srl.Config(recipe="auto", substrate="daycare")


@pytest.mark.parametrize("kind", ["basic", "zoo"])
def test_a_run_resumes_with_auto_whichever_it_meant(kind):
    started = srl.train(config(kind, steps=1, workers=1), "run").config
    for again in (config("auto", steps=9, out="run"), {"recipe": "auto", "steps": 9, "out": "run"}):
        planned = srl.plan(again, resume=True).config
        assert planned.replace(schedule_steps=None) == started.replace(steps=9, out="run")


def write_sweep(recipe, more=""):
    text = f"substrate = '{KITCHEN}'\nrecipe = '{recipe}'\nsteps = 1\n[sweep]\nscenarios = []\n"
    Path("s.toml").write_text(text + more)
    return Path("s.toml")


@pytest.mark.parametrize(
    ("more", "is_zoo"),
    [("grid.seed = [1, 2]", True), ("variants = { a = {}, b = { encoder = 'narrow' } }", False)],
)
def test_auto_means_the_same_in_all_of_a_sweeps_trials(more, is_zoo):
    _, trials = read_sweep(write_sweep("auto", more))
    assert [own.config.network.layer_norm for own in trials] == [is_zoo] * 2


def test_a_sweep_that_started_with_the_basic_recipes_keeps_them():
    srl.sweep(write_sweep("basic", "grid.seed = [1]"))
    trials = srl.sweep(write_sweep("auto", "grid.seed = [1, 2]"), dry_run=True).trials
    assert [own["status"] for own in trials] == ["done", "pending"]


@pytest.mark.parametrize("substrate", melting_pot_names())
def test_every_substrates_zoo_recipe_names_what_it_has_and_keeps_scores_official(substrate):
    assert find_recipe("auto", substrate).kind == "zoo"
    resolved = resolve(srl.Config(substrate=substrate, recipe="auto", workers=1)).config
    assert not resolved.observation.privileged and not resolved.co_players.seats
