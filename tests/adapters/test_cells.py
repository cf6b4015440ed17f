import hashlib

import numpy as np
import pytest
import torch

import substrates_rl as srl
from benchmarks.studies.cells import agreement
from substrates_rl.adapters.atlas import atlas_of
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.adapters.text import action_names, describe_cells, describe_count
from substrates_rl.engine.catalogue import load_substrate, substrate_names
from substrates_rl.exports import standalone
from tests.helpers import ARENA, EXAMPLES, KITCHEN, one_episode, python, random_actions, tiny_config

BOTH = {"observe": ["RGB", "CELLS"], "seed": 0}


def tiles_of(rgb):
    return rgb.reshape(len(rgb) // 8, 8, -1, 8, 3).swapaxes(1, 2).reshape(-1, 8, 8, 3)


def played(name, steps, **options):
    env = srl.make(name, **BOTH | options)
    seen = list(env.reset().observation)
    for actions in random_actions(env.adapter.substrate, steps, len(env.roles)):
        seen += env.step(actions).observation
    return env, seen


@pytest.mark.parametrize("name", substrate_names())
def test_labels_agree_with_the_engines_visible_sprites_and_actions_have_distinct_names(name):
    agrees, unknown, _ = agreement(name, steps=15)
    assert (agrees >= 0.99, unknown) == (True, 0)
    names = action_names(load_substrate(name).action_set)
    assert (names[0], len(set(names))) == ("noop", len(names))


@pytest.mark.parametrize("name", ["clean_up", "territory__open", "coins", "hidden_agenda"])
def test_equal_pixels_give_equal_labels_in_any_cell_order_and_episode(name):
    known = {}
    for seed in range(2):
        _, seen = played(name, 25, seed=seed)
        for observation in seen:
            for tile, labels in zip(
                tiles_of(observation["RGB"]),
                observation["CELLS"].reshape(-1, 3).tolist(),
                strict=True,
            ):
                assert known.setdefault(tile.tobytes(), labels) == labels
    # Another adapter, which has met no level, reads the same from the tiles in another order.
    strip = np.frombuffer(b"".join(reversed(known)), np.uint8).reshape(-1, 8, 3)
    assert srl.make(name).adapter.cells(strip)[::-1, 0].tolist() == list(known.values())
    assert len(known) > 5


@pytest.mark.parametrize("name", ["territory__open", "coins", "lab2d/commons_harvest"])
def test_an_environment_with_cells_shows_the_engines_pixels_and_their_labels(name, monkeypatch):
    monkeypatch.setattr("substrates_rl.adapters.cells._MOST_TILES", 30)  # So caches get cleared.
    plain, both, alone = (
        srl.make(name, seed=0, observe=keys) for keys in (["RGB"], ["CELLS", "RGB"], ["CELLS"])
    )
    for _ in range(2):  # Coins has other colours in each episode.
        steps = [[env.reset() for env in (plain, both, alone)]]
        for actions in random_actions(plain.adapter.substrate, 20):
            steps.append([env.step(actions) for env in (plain, both, alone)])
        for step in steps:
            for drawn, paired, only in zip(*(t.observation for t in step), strict=True):
                cells = plain.adapter.cells(drawn["RGB"])
                np.testing.assert_equal(paired, {"CELLS": cells, "RGB": drawn["RGB"]})
                np.testing.assert_equal(only, {"CELLS": cells})


def test_what_is_invisible_has_no_label():
    env, seen = played(
        "commons_harvest__open", 0, observe=["CELLS", "TURNED_LAYER"], allow_privileged=True
    )
    names = np.array(env.adapter.cell_names)
    shown = set(names[np.array([observation["CELLS"] for observation in seen])].ravel())
    assert {"Apple", "Grass", "Self facing up"} <= shown
    assert not any("wait" in name.lower() or "spawn" in name.lower() for name in names)


def test_a_tile_that_no_sprites_give_is_unknown_and_its_neighbours_are_not():
    env, [first, *_] = played(ARENA, 0)
    rgb = first["RGB"].copy()
    rgb[3, 11] ^= 1
    differs = (env.adapter.cells(rgb) != first["CELLS"]).any(2)
    assert np.argwhere(differs).tolist() == [[0, 1]]
    assert [env.adapter.cell_names[n] for n in env.adapter.cells(rgb)[0, 1]] == ["unknown"] * 3


def test_labels_are_the_same_in_another_process_with_other_players_and_in_a_variant():
    code = "import substrates_rl as s\n"
    code += "print([s.make(n).adapter.cell_names for n in ('coins', 'clean_up')])"
    here = [srl.make(name).adapter.cell_names for name in ("coins", "clean_up")]
    assert python(code, PYTHONHASHSEED="5").stdout.strip() == str(here)
    changed = srl.make("clean_up", players=3, substrate_options={"episode_length": 9})
    assert changed.adapter.cell_names == here[1]
    # Stored agents' embeddings are indexed by these.
    assert hashlib.sha256(str(here).encode()).hexdigest()[:12] == "c6b74b266e62"


def test_the_plain_matcher_of_exports_equals_the_kernel():
    _, seen = played("territory__open", 60)
    atlas = atlas_of(load_substrate("territory__open"))
    arrays = atlas.arrays()
    tiles = np.unique(
        np.concatenate([tiles_of(observation["RGB"]) for observation in seen[::7]]), axis=0
    )
    assert len(tiles) > 100
    for tile in tiles[:: len(tiles) // 100]:
        stack = standalone.match_tile(
            tile.reshape(-1, 3), arrays["images"], arrays["candidates"], arrays["lower"]
        )
        assert standalone.label_stack(
            [(arrays["kinds"][n], arrays["labels"][n]) for n in stack]
        ) == atlas.read(tile)


@pytest.mark.parametrize("key", ["CELLS", "TURNED_LAYER"])
def test_the_batch_for_training_holds_what_the_adapter_reads(key):
    adapter = srl.make("clean_up", observe=[key], allow_privileged=True).adapter
    episode, batch = one_episode(adapter.substrate, sprite_size=8), ObservationBatch(adapter, (7,))
    level, seats = episode.batch.level(0, 8), np.arange(7)
    batch.follow(episode.batch, np.zeros(7, int), seats)
    for episode.actions[0] in random_actions(adapter.substrate, 30):
        episode.step()
        batch.read()
        expected = [adapter.read(level, key, seat) for seat in seats]
        np.testing.assert_array_equal(batch.tiles()[key][batch.frames[key]][..., 0, 0, :], expected)


def test_the_turned_layer_covers_the_cells_of_rgb_and_layer_is_unchanged():
    keys = ["CELLS", "TURNED_LAYER", "LAYER"]
    env, seen = played("commons_harvest__open", 20, observe=keys, allow_privileged=True)
    apple = env.adapter.cell_names.index("Apple")
    is_apple = np.array([name.startswith("Apple.") for name in env.adapter.layers.sprite_names])
    turned, north = (
        [is_apple[observation[key]].any(2) for observation in seen] for key in keys[1:]
    )
    objects = np.array([observation["CELLS"][..., 1] for observation in seen])
    is_hidden = objects == env.adapter.cell_names.index("BeamZap")
    np.testing.assert_array_equal(turned & ~is_hidden, objects == apple)
    assert np.any(turned)
    assert not np.array_equal(turned, north)
    with pytest.raises(srl.PrivilegedObservationError):
        srl.make("coins", observe=["TURNED_LAYER"])


def test_in_the_turned_layer_only_things_that_look_turned_have_several_ids():
    env, seen = played(KITCHEN, 60, observe=["TURNED_LAYER"], allow_privileged=True)
    names = env.adapter.layers.sprite_names
    shown = {names[n] for n in np.unique([observation["TURNED_LAYER"] for observation in seen])}
    assert {name for name in shown if name.startswith("counter.")} == {"counter.N"}
    assert len({name for name in shown if name.startswith("Avatar2.")}) > 1


def test_the_cells_encoder_trains_on_the_fast_path_and_its_scores_are_official(short_episodes):
    fast, plain = (
        srl.train(tiny_config(network={"encoder": "cells", "fast_path": on}))
        for on in (True, False)
    )
    assert fast.config.observation.observe == ("CELLS", "COLLECTIVE_REWARD")
    torch.testing.assert_close(fast.population.weights, plain.population.weights, atol=2e-3, rtol=0)
    assert srl.evaluate(fast, f"{KITCHEN}_2", episodes=1, workers=1).scenarios[0]["official"]
    with pytest.raises(srl.InputError, match="sprite size 8"):
        srl.make("coins", observe=["CELLS"], sprite_size=1)


def test_a_description_by_hand():
    names, cells = (
        ["none", "unknown", "Apple", "Grass", "Self facing up", "Red facing down"],
        np.zeros((4, 3, 3), int),
    )
    cells[2, 1], cells[0, 2, 2] = (3, 0, 4), 5
    cells[[1, 3, 2, 0, 0], [1, 0, 2, 0, 1], 1] = 2
    assert describe_cells(cells, names, (2, 1)) == [
        "You are Self, on Grass.",
        "Players:",
        "- Red facing back: 2 ahead 1 right",
        "Objects:",
        "- Apple: 1 ahead; 1 right; 2 ahead; and 2 more",
    ]
    assert describe_count("OFFERS", -2 * np.eye(1, 102, 7)) == "OFFERS: all 0, but -2 at 7"


@pytest.mark.parametrize("build", [srl.make, srl.parallel_env, srl.gym_env])
def test_every_api_describes_and_names_actions(build):
    env = build(ARENA, seed=0, observe=["RGB", "INVENTORY", "POSITION"], allow_privileged=True)
    start = env.reset()
    seen = start.observation[0] if build is srl.make else start[0].get("player_0", start[0])
    text = env.describe(seen)
    assert text.startswith("You are Self")
    assert text.endswith("INVENTORY: [1, 1]")
    assert text == env.describe(
        {"CELLS": env.adapter.cells(seen["RGB"]), "INVENTORY": seen["INVENTORY"]}
    )
    assert env.action_names[:2] + env.action_names[-2:] == [
        "noop",
        "forward",
        "turn_right",
        "interact",
    ]
    with pytest.raises(srl.InputError, match="one player's observation"):
        env.describe([seen])


def test_named_moves_do_what_they_say():
    env = srl.make(
        "coins", seed=0, observe=["CELLS", "POSITION", "ORIENTATION"], allow_privileged=True
    )
    before, found = env.reset().observation[0], {}
    for action in np.random.default_rng(0).integers(7, size=80):
        after = env.step([action, 0]).observation[0]
        east, south = (after["POSITION"] - before["POSITION"]).tolist()
        step = complex(east, -south) * 1j ** int(before["ORIENTATION"])  # With ahead as 1j.
        change = step, int(after["ORIENTATION"] - before["ORIENTATION"]) % 4
        found |= {env.action_names[action]: change} if any(change) else {}
        before = after
    assert found == {
        **{"forward": (1j, 0), "backward": (-1j, 0), "step_left": (-1, 0), "step_right": (1, 0)},
        **{"turn_left": (0, 3), "turn_right": (0, 1)},
    }


@pytest.mark.parametrize("agent", ["scripted_agent.py:population", "text_agent.py:agent"])
def test_the_example_agents_eat_far_more_than_random_ones(agent):
    options = {"episodes": 2, "workers": 1, "substrate_options": {"episode_length": 80}}
    ours, chance = (
        srl.evaluate(population, "commons_harvest__open:focal_minority", **options).scenarios[0]
        for population in (f"{EXAMPLES}/{agent}", "random")
    )
    assert ours["focal_per_capita_return"] > 5 + 3 * chance["focal_per_capita_return"]
