import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import substrates_rl as srl
from encoders.stacked import TileFrames
from scenarios.spec import Scenario
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.adapters.tiles import TileDictionary
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import Match
from substrates_rl.players.seating import Seating
from substrates_rl.rollout.environments import Environments, EnvironmentSpec
from tests.helpers import random_actions

UINT8 = np.dtype(np.uint8)


def encode(dictionary, frame):
    size = dictionary.tiles.shape[1]
    ids = np.empty((frame.shape[0] // size, frame.shape[1] // size), np.uint16)
    dictionary.encode(frame, ids)
    return ids


def decode(dictionary, ids):
    frames = TileFrames(torch.from_numpy(ids)[None, None], torch.from_numpy(dictionary.tiles))
    return frames.pixels(0)[0].numpy()


@given(st.sampled_from([1, 2, 4, 8]), st.integers(0, 1000))
def test_frames_come_back_whole_even_when_hashes_collide(size, seed):
    generator = np.random.default_rng(seed)
    palette = np.zeros((30, size * size * 3), np.uint8)  # Tiles that differ in one byte.
    palette[np.arange(30), generator.integers(size * size * 3, size=30)] = np.arange(1, 31)
    choice = generator.integers(30, size=(6, 7))
    frame = palette[choice].reshape(6, 7, size, size, 3).swapaxes(1, 2).reshape(6 * size, -1, 3)
    dictionary = TileDictionary(size, 3, UINT8, slots=32)
    np.testing.assert_array_equal(decode(dictionary, encode(dictionary, frame)), frame)
    assert len(dictionary.tiles) == len(np.unique(choice))


def test_dictionaries_that_met_tiles_in_other_orders_merge():
    frames = [
        observation["RGB"] for observation in srl.make("clean_up", seed=0).reset().observation
    ]
    common, other = TileDictionary(8, 3, UINT8), TileDictionary(8, 3, UINT8)
    for frame in frames[:4]:
        encode(common, frame)
    ids = [encode(other, frame) for frame in frames[::-1]]
    renumber = common.merge(other.tiles)
    for frame, frame_ids in zip(frames[::-1], ids, strict=True):
        np.testing.assert_array_equal(decode(common, renumber[frame_ids]), frame)
    assert len(common.tiles) == len(other.tiles)


def test_a_full_dictionary_says_so():
    with pytest.raises(srl.RunError, match="no-fast-path"):
        encode(TileDictionary(1, 3, UINT8, slots=8), np.arange(48, dtype=np.uint8).reshape(4, 4, 3))


@pytest.mark.parametrize(
    ("name", "spec"),
    [
        ("coins", {}),  # Its colours change with each episode.
        ("clean_up", {"sprite_size": 2, "rescale": "area"}),
        ("territory__inside_out", {}),
        ("daycare", {"sprite_size": 1}),  # Each role sees sprites of its own.
        ("lab2d/running_with_scissors", {}),
    ],
)
def test_views_that_are_not_drawn_have_the_tiles_of_the_drawn_ones(name, spec):
    substrate = load_substrate(name)
    adapter, roles = Adapter(substrate, srl.AdapterSpec(**spec)), substrate.default_roles
    scenario = Scenario("self_play", name, roles, (True,) * len(roles))
    match = Match(scenario, None, Backgrounds(), scenario.focal_seats)
    seating = Seating(roles, tuple(scenario.focal_seats), len(roles))
    environments = Environments(EnvironmentSpec(adapter, seating, match, 0), [0], [0])
    batch = environments.observations
    for step, actions in enumerate(random_actions(substrate, 240)):
        environments.step(actions[:, None])
        environments.restart([0] if step % 80 == 79 or not environments.episodes.running[0] else [])
        environments.observe()
        level = environments.episodes.batch.level(0, adapter.engine_sprite_size)
        assert level.sprites() is not None
        for agent, seat in enumerate(environments.seats[:, 0]):
            seen = adapter.observe(level, seat)
            frame = decode(batch.dictionaries["RGB"], batch.frames["RGB"][agent, 0])
            assert np.array_equal(frame, seen.pop("RGB"))
            assert batch.vector[agent, 0].tolist() == [
                x for v in seen.values() for x in v.astype("f").flat
            ]


def test_large_dictionaries_start_anew():
    batch = ObservationBatch(srl.make("coins", observe=["RGB"]).adapter, (1,))
    noise = np.random.default_rng(0).integers(256, size=(9, 88, 88, 3), dtype=np.uint8)
    trimmed = []
    for frame in noise:
        batch.write((0,), {"RGB": frame}.__getitem__)
        trimmed.append(batch.trim_dictionaries())
    assert trimmed == [False] * 8 + [True]
    assert len(batch.tiles()["RGB"]) == 0
