import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import substrates_rl as srl
from encoders.stacked import TileFrames
from substrates_rl.adapters.tiles import TileDictionary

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
    for frame, own in zip(frames[::-1], ids, strict=True):
        np.testing.assert_array_equal(decode(common, renumber[own]), frame)
    assert len(common.tiles) == len(other.tiles)


def test_a_full_dictionary_says_so():
    with pytest.raises(srl.RunError, match="no-fast-path"):
        encode(TileDictionary(1, 3, UINT8, slots=8), np.arange(48, dtype=np.uint8).reshape(4, 4, 3))
