import json
from pathlib import Path

import pytest

import substrates_rl as srl
from substrates_rl.config.recipes import find_recipe, recipes
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.planning.resolve import resolve
from substrates_rl.rewards.events import EventBonus
from tests.helpers import ARENA, KITCHEN, REPOSITORY, TINY_FLAGS


@pytest.mark.parametrize("substrate", srl.substrate_names())
def test_every_substrate_has_a_recipe_whose_events_it_can_raise(substrate):
    config = srl.Config(substrate=substrate, recipe="basic")
    assert (config.substrate, config.network.sharing) == (substrate, "role")
    assert config.observation == srl.AdapterSpec() and not config.co_players.seats
    if config.reward == "event_bonus":
        events = EventBonus(1, **config.reward_options).patterns
        assert set(events) <= load_substrate(substrate).event_names()


@pytest.mark.parametrize(
    ("substrate", "recipe"),
    [
        (" Coins", "coins"),
        (ARENA, ARENA),
        ("stag_hunt_in_the_matrix__repeated", "matrix"),
        ("running_with_scissors_in_the_matrix__arena", "matrix_duel"),
        ("territory__rooms", "territory"),
        ("collaborative_cooking__ring", "cooking"),
        ("daycare", "general"),
        ("mine.py", "general"),
    ],
)
def test_basic_takes_the_closest_recipe(substrate, recipe):
    assert find_recipe("BASIC", substrate).name == recipe


def test_every_recipe_is_a_job_that_the_docs_name(cli):
    docs = (REPOSITORY / "docs/guides/training.md").read_text()
    listed = [item["name"] for item in json.loads(cli("list", "recipes", "--json")[1])]
    assert listed == list(recipes())
    for name in (recipe.name for recipe in recipes().values() if recipe.kind == "basic"):
        substrate = {"territory": "territory__rooms", "cooking": KITCHEN}.get(name)
        resolve(srl.Config(recipe=name, **({"substrate": substrate} if substrate else {})))
        assert f"| `{name}` |" in docs


def test_what_is_given_overrides_the_recipe():
    whole = srl.Config(recipe="clean_up")
    assert (whole.substrate, whole.steps, whole.reward) == ("clean_up", 600_000, "event_bonus")
    changed = srl.Config(recipe="clean_up", ppo={"clip": 0.1}, rollout=type(whole.rollout)(envs=4))
    assert changed.ppo == whole.ppo.replace(clip=0.1)
    assert changed.rollout == whole.rollout.replace(envs=4)
    assert srl.Config(recipe="clean_up", seconds=5).step_budget is None
    assert srl.Config(recipe="clean_up", reward="prosocial").reward_options == {}
    assert srl.Config(recipe="clean_up", algorithm="DQN").reward == "event_bonus"
    assert srl.Config(recipe="clean_up") == whole


def test_a_run_stores_the_values_and_resumes_with_the_same_command(cli):
    command = "train", "--recipe", KITCHEN, *TINY_FLAGS, "--out", "run"
    assert cli(*command, "--steps", 32)[0] == 0
    assert "recipe" not in Path("run/config.toml").read_text()
    assert srl.Config.load("run/config.toml").reward == "event_bonus"
    assert cli(*command, "--steps", 64, "--resume")[0] == 0
    assert srl.load_population("run").agent_steps == 64


def test_a_recipe_that_cannot_apply_is_refused():
    with pytest.raises(srl.InputError, match="did you mean 'territory'"):
        srl.Config(recipe="teritory")
    with pytest.raises(srl.InputError, match=r"Config\(recipe='coins'\)"):
        srl.Config().replace(recipe="coins")
    with pytest.raises(srl.InputError, match="unknown event in coins: 'player_cleaned'"):
        resolve(srl.Config(recipe="clean_up", substrate="coins"))
