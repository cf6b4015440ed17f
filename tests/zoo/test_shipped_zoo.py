"""Checks the files that ship in the package against their recipes and their results."""

import hashlib
import json

import pytest

import substrates_rl as srl
from substrates_rl import zoo
from substrates_rl._util.nesting import flattened
from substrates_rl.engine.catalogue import melting_pot_names
from substrates_rl.planning.resolve import resolve
from substrates_rl.runs.checkpoint import load_checkpoint
from tests.helpers import KITCHEN
from tests.zoo import zoo_openings
from tools import scoreboard
from tools.zoo import shipped_trials

RESULTS = zoo.zoo_results()
ADDED_SINCE = {"observe_reward": False, "origin_cost": 0, "origin_until": 1_000_000}


def test_every_substrate_has_a_file_and_a_result_and_all_fit_in_30_mb():
    assert zoo.zoo_substrates() == sorted(RESULTS) == sorted(melting_pot_names())
    assert sum(file.stat().st_size for file in zoo.ZOO_FOLDER.iterdir()) <= 30e6


@pytest.mark.parametrize("name", RESULTS)
def test_no_recipe_and_no_default_has_changed_since_its_agents_were_trained(name):
    stored = load_checkpoint(f"zoo:{name}").config
    today = resolve(srl.Config(substrate=name, recipe="zoo", seed=stored["seed"], workers=1)).config
    assert flattened(today.as_dict()) == flattened(stored | ADDED_SINCE)
    assert not today.observation.privileged and not today.co_players.seats


def test_the_results_are_those_of_todays_trials():
    keys = {trial.name: trial.key for trial in shipped_trials()}
    assert [name for name, result in RESULTS.items() if result["key"] != keys[name]] == []


@pytest.mark.parametrize("name", RESULTS)
def test_a_file_is_official_and_is_the_one_that_its_result_describes(name):
    stored, result = load_checkpoint(f"zoo:{name}"), RESULTS[name]
    assert (stored.config["substrate"], stored.agent_steps) == (name, result["agent_steps"])
    assert not (stored.privileged or stored.provenance.trained_with_bots)
    assert stored.seconds <= 30 * 60
    assert hashlib.sha256(zoo.zoo_file(name).read_bytes()).hexdigest() == result["sha256"]


def test_the_scoreboard_is_made_from_the_shipped_results():
    assert scoreboard.PAGE.read_text("utf-8") == scoreboard.page(list(RESULTS.values()))


@pytest.mark.parametrize("name", RESULTS)
def test_a_shipped_agent_earns_its_stored_return_by_the_same_actions(name):
    """One of two episodes is enough, as another processor's rounding can change a rare draw."""
    stored = json.loads(zoo_openings.FILE.read_text())[name]
    assert any(was == now for was, now in zip(stored, zoo_openings.openings(name), strict=True))


def test_the_shipped_cooks_still_cook():
    """They would not if the labels' numbers or a layer's arithmetic changed."""
    [played] = srl.evaluate(f"zoo:{KITCHEN}", "self_play", episodes=1, workers=1).scenarios
    assert played["focal_per_capita_return"] >= 400
