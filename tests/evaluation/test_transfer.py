import pytest

import substrates_rl as srl
from tests.helpers import tiny_config

BRIEF = {"episodes": 1, "workers": 1, "substrate_options": {"episode_length": 3}}


@pytest.mark.parametrize(
    ("substrate", "players"),
    [("stag_hunt_in_the_matrix__arena", 8), ("bach_or_stravinsky_in_the_matrix__arena", 8)],
)
def test_agents_play_a_substrate_that_fits(arena_run, substrate, players):
    result = srl.evaluate(arena_run, "self_play", substrate=substrate, **BRIEF)
    assert [row["substrate"] for row in result.rows()] == [substrate] * players


def test_the_seats_are_those_of_the_other_substrate(kitchen_run):
    result = srl.evaluate(
        kitchen_run, "self_play", substrate="collaborative_cooking__crowded", **BRIEF
    )
    assert len(result.rows()) == 9


def test_a_run_fills_the_background_of_another_substrate(kitchen_run):
    scenario = srl.CustomScenario(
        substrate="collaborative_cooking__forced", background=f"run:{kitchen_run.path}"
    )
    assert "agent_" in srl.evaluate("random", scenario, **BRIEF).rows()[1]["policy"]


@pytest.mark.parametrize(
    ("substrate", "message"),
    [
        ("clean_up", "observe INVENTORY, which that game does not have"),
        ("running_with_scissors_in_the_matrix__arena", r"INVENTORY with shape \(2,\), not \(3,\)"),
        (
            "prisoners_dilemma_in_the_matrix__repeated",
            r"RGB with shape \(88, 88, 3\), not \(40, 40, 3\)",
        ),
    ],
)
def test_a_misfit_names_the_key(arena_run, substrate, message):
    with pytest.raises(srl.InputError, match=message):
        srl.evaluate(arena_run, "self_play", substrate=substrate)


def test_a_misfit_names_the_action():
    run = srl.train(tiny_config("commons_harvest__open", players=2), "run")
    with pytest.raises(srl.InputError, match="action 8 is missing for its agents, and fire_clean"):
        srl.evaluate(run, "self_play", substrate="clean_up")
