import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.adapters.area import area_pool_reference
from substrates_rl.adapters.batch import ObservationBatch
from tests.helpers import ARENA, KITCHEN


def first_view(name, key="RGB", roles=None, **spec):
    return srl.make(name, roles, seed=3, **spec).reset().observation[0][key]


@pytest.mark.parametrize("size", [1, 2, 4, 8])
@pytest.mark.parametrize(("name", "cells"), [(ARENA, 11), (KITCHEN, 5)])
def test_area_averages_the_full_picture_and_engine_does_not(name, cells, size):
    averaged = area_pool_reference(first_view(name), 8 // size)
    np.testing.assert_array_equal(first_view(name, sprite_size=size, rescale="area"), averaged)
    rendered = first_view(name, sprite_size=size, rescale="engine")
    assert rendered.shape == (cells * size, cells * size, 3)
    assert np.array_equal(rendered, averaged) == (size == 8)


def test_every_other_observation_lands_in_the_vector():
    env = srl.make("hidden_agenda", seed=0)
    observation = env.reset().observation[0]
    for offset, key in enumerate(env.adapter.vector_keys):
        observation[key] = np.random.default_rng(offset).random(observation[key].shape)
    batch = ObservationBatch(env.adapter, (2, 3))
    batch.write((1, 2), observation.__getitem__)
    expected = np.concatenate([value.ravel() for key, value in observation.items() if key != "RGB"])
    np.testing.assert_allclose(batch.vector[1, 2], expected, rtol=1e-6)
    assert np.count_nonzero(batch.vector) == len(expected) == 1 + 1 + 1 + 35


@pytest.mark.parametrize("players", [8, 4, 2])
def test_a_wall_keeps_its_id_with_any_number_of_players(players):
    env = srl.make(ARENA, ["default"] * players, observe=["LAYER"], allow_privileged=True, seed=0)
    ids = np.unique([observation["LAYER"] for observation in env.reset().observation])
    names = {env.adapter.layers.sprite_names[sprite] for sprite in ids}
    assert env.adapter.layers.sprite_names[73] == "Wall.N"
    assert 73 in ids
    assert not any(name.startswith(("Result", "Beam")) for name in names)


def test_layer_ids_cover_every_colour_that_coins_draws():
    env = srl.make("coins", observe=["LAYER"], allow_privileged=True, seed=0)
    assert len({name for name in env.adapter.layers.sprite_names if name.startswith("coin_")}) == 20
    assert {env.reset().observation[0]["LAYER"].shape for _ in range(4)} == {
        env.adapter.specs["LAYER"].shape
    }


def test_a_sprite_that_the_default_roles_lack_is_refused():
    with pytest.raises(srl.InputError, match="Avatar9"):
        srl.make(ARENA, ["default"] * 9, observe=["LAYER"], allow_privileged=True)


def test_an_observation_that_the_substrate_lacks_is_named():
    with pytest.raises(srl.InputError, match=r"'HUNGER'.*coins has: RGB"):
        srl.make("coins", observe=["HUNGER"])
