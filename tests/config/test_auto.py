from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl._util.nesting import flattened
from substrates_rl.config.recipes import find_recipe
from substrates_rl.planning.resolve import resolve
from tests.helpers import ARENA, EXAMPLES, KITCHEN

pytestmark = pytest.mark.filterwarnings("ignore:no reward has been seen")


def config(recipe, **values):
    return srl.Config(**{"substrate": KITCHEN, "recipe": recipe, **values})


@pytest.mark.parametrize("substrate", [ARENA, "lab2d/clean_up", str(EXAMPLES / "marsh.py")])
def test_auto_is_one_recipe_with_what_each_substrate_permits(substrate):
    auto = config(" Auto", substrate=substrate)
    assert auto.replace(substrate=KITCHEN) == config("auto")
    permitted = [key for key in srl.make(substrate).adapter.keys if key != "RGB"]
    assert resolve(auto).config.observation.observe == ("CELLS", *permitted, "REWARD")


@pytest.mark.parametrize(
    "values",
    [
        {"network": {"encoder": "narrow"}},
        {"rollout": {"envs": 8}},
        {"rollout": {"envs": 4, "steps": 16}},
        {"co_players": {"seats": [1]}},
        {"reward": "prosocial"},
        {"agents": 4},
    ],
)
def test_a_key_overrides_just_that_key(values):
    expected = flattened(config("auto").as_dict()) | flattened(values)
    assert flattened(config("auto", **values).as_dict()) == expected
    assert config("auto").replace(**values) == config("auto", **values)


@pytest.mark.parametrize("recipe", ["auto", "zoo"])
@pytest.mark.parametrize(("encoder", "view"), [("conv8x8", "RGB"), (srl.Cells, "CELLS")])
def test_an_encoder_brings_its_view(recipe, encoder, view):
    keys = resolve(config(recipe, network={"encoder": encoder})).config.observation.observe
    assert (keys[0], keys[-1], len({"RGB", "CELLS"} & set(keys))) == (view, "REWARD", 1)


def test_what_is_observed_can_be_given():
    given = config("auto", observation={"observe": ["CELLS"]})
    assert resolve(given).config.observation.observe == ("CELLS",)


def test_a_reward_over_a_recipe_keeps_only_its_own_options():
    changed = config("zoo_coop_mining", substrate="coop_mining", reward=["approach", "prosocial"])
    assert changed.reward_terms == [("approach", {"bonus": 0.01, "until": 0.6}), ("prosocial", {})]


@pytest.mark.parametrize("substrate", ["chemistry__mine.py", "lab2d/pushbox"])
def test_other_substrates_have_no_zoo_recipe(substrate):
    with pytest.raises(srl.InputError, match="use --recipe auto"):
        find_recipe("zoo", substrate)


def test_a_zoo_recipe_for_one_substrate_names_it():
    assert srl.Config(recipe="zoo_daycare") == srl.Config(recipe="zoo", substrate="daycare")


@pytest.mark.parametrize("kind", ["auto", "basic", "zoo"])
def test_a_run_resumes_with_auto_whichever_it_meant(kind):
    started = srl.train(config(kind, steps=1, workers=1), "run").config
    planned = srl.plan({"recipe": "auto", "steps": 9, "out": "run"}, resume=True).config
    assert planned.replace(schedule_steps=None) == started.replace(steps=9, out="run")


def write_sweep(recipe, more=""):
    text = f"substrate = '{KITCHEN}'\nrecipe = '{recipe}'\nsteps = 1\n[sweep]\nscenarios = []\n"
    Path("s.toml").write_text(text + more)
    return Path("s.toml")


@pytest.mark.parametrize("kind", ["basic", "zoo"])
def test_a_sweep_keeps_the_recipes_that_auto_meant_when_it_started(kind):
    srl.sweep(write_sweep(kind, "grid.seed = [1]"))
    trials = srl.sweep(write_sweep("auto", "grid.seed = [1, 2]"), dry_run=True).trials
    assert [trial["status"] for trial in trials] == ["done", "pending"]
