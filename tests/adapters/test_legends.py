"""A label means the same wherever an agent plays."""

import re

import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.players.selection import official_for
from tests.helpers import KITCHEN, tiny_config

COMMONS = "commons_harvest__open"
WIDER_KITCHEN = "xx##C###xx\nxxOP   Oxx\nxx#   P#xx\nxx#D##T#xx\n"


def first_views(name, **game):
    env = srl.make(name, observe=["CELLS", "RGB"], seed=0, **game)
    return env.adapter, env.reset().observation


def test_a_checkpoint_holds_its_legend():
    run = srl.train(tiny_config(network={"encoder": "cells"}))
    stored = torch.load(max(run.path.glob("checkpoints/*.pt")))["legend"]
    assert list(stored["cell_names"]) == first_views(KITCHEN)[0].cell_names


@pytest.mark.parametrize("game", [{"map": WIDER_KITCHEN}, {}])
@pytest.mark.parametrize("kitchen", [KITCHEN, "collaborative_cooking__ring"])
def test_a_cook_sees_the_same_names_in_any_kitchen(kitchen, game):
    adapter, [view, _] = first_views(kitchen, **game)
    cook = srl.load_population(f"zoo:{KITCHEN}").playing(adapter.substrate).network.adapter
    assert not any(re.search(r"OID|interact.*_\d", name) for name in adapter.cell_names)
    np.testing.assert_array_equal(
        np.array(cook.cell_names)[cook.cells(view["RGB"])],
        np.array(adapter.cell_names)[view["CELLS"]],
    )


def test_a_legend_in_another_order_is_matched_by_name():
    adapter, [view, _] = first_views(KITCHEN)
    names = [*adapter.cell_names[:2], *adapter.cell_names[:1:-1]]

    class Reader(srl.RandomPolicy):
        def step(self, timestep, state):
            seen.append(names[timestep.observation["CELLS"][adapter.own_cell][2]])
            return 0, state

    seen, shown = [], {"observe": ["CELLS"]}
    population = srl.PolicyPopulation({"a": Reader(1)}, observation=shown, cell_names=names)
    options = {"substrate_options": {"episode_length": 1}, "episodes": 1}
    srl.evaluate(population, f"{KITCHEN}:self_play", **options)
    assert set(seen) == {adapter.cell_names[view["CELLS"][adapter.own_cell][2]]}


@pytest.mark.parametrize("use", ["init_from", "co_player", "evaluate", "export"])
def test_missing_labels_are_named(use):
    agents, game = "zoo:chemistry__two_metabolic_cycles", "chemistry__three_metabolic_cycles"
    if use == "export":
        agents = f"{srl.export(agents, 'exported')}/policy.py:make"
    with pytest.raises(srl.InputError, match=r"labels that the agents were not trained with: \w"):
        if use == "init_from":
            srl.train(tiny_config(game, init_from=agents))
        elif use == "co_player":
            srl.train(tiny_config(game, co_players={"seats": [0], "policies": [agents]}))
        else:
            srl.evaluate(agents, f"{game}:self_play", episodes=1)


@pytest.mark.parametrize(
    "name", [COMMONS, *(f"predator_prey__{x}" for x in ("open", "orchard", "alley_hunt"))]
)
def test_no_player_is_unknown_in_any_seating(name):
    seatings = {("default",) * 16} if name == COMMONS else {x.roles for x in official_for(name)}
    for roles in seatings:
        adapter, views = first_views(name, roles=list(roles))
        agents = srl.load_population(f"zoo:{name}").playing(adapter.substrate, roles)
        for view in views:
            assert not (view["CELLS"] == 1).any()
            assert not (agents.network.adapter.cells(view["RGB"]) == 1).any()


def test_a_number_of_players_that_the_lua_fails_on_is_bad_input():
    with pytest.raises(srl.InputError, match="cannot seat these 6 players"):
        srl.make("hidden_agenda", players=6)
