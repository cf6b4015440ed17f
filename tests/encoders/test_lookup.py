import functools

import pytest
import torch
from torch import nn

from encoders import BUILT_IN, View
from encoders.lookup import FrozenLookup, convolve_tiles, look_up
from encoders.stacked import TileFrames, encode_pixels

AGENTS = 3
CASES = [("conv8x8", 8), ("conv3x3", 1), ("patch", 1), ("patch", 2), ("patch", 4), ("layers", 1)]


def setting(name, size, cells, tiles=40):
    torch.manual_seed(0)
    view = View(cells, cells, size, *((5, 60) if name == "layers" else (3, 0)))
    encoder = BUILT_IN[name](view)
    weights = {
        key: (0.2 * torch.randn(AGENTS, *value.shape)).requires_grad_()
        for key, value in encoder.state_dict().items()
    }
    dictionary = torch.randint(view.vocabulary or 256, (tiles, size, size, view.channels))
    ids = torch.randint(tiles, (AGENTS, 6, cells, cells), dtype=torch.int32)
    ids[0] %= 2  # Agents differ in how many patterns they meet.
    return encoder, weights, TileFrames(ids, dictionary if view.vocabulary else dictionary.byte())


def with_gradients(function, weights, frames):
    features = function(weights, frames)
    direction = torch.randn(features.shape, generator=torch.Generator().manual_seed(1))
    return features, *torch.autograd.grad(features, list(weights.values()), direction)


@pytest.mark.parametrize("fast", [look_up, convolve_tiles])
@pytest.mark.parametrize("cells", [11, 5])
@pytest.mark.parametrize(("name", "size"), CASES)
def test_outputs_and_gradients_equal_plain_conv2d(name, size, cells, fast):
    encoder, weights, frames = setting(name, size, cells)
    plain = with_gradients(functools.partial(encode_pixels, encoder, encoder.view), weights, frames)
    ours = with_gradients(functools.partial(fast, encoder), weights, frames)
    assert plain[0].shape == (AGENTS, 6, (cells - 3) ** 2 * 32)
    for expected, found in zip(plain, ours, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize(("name", "size"), CASES[:2])
def test_the_numbering_of_tiles_changes_no_bit(name, size):
    encoder, weights, frames = setting(name, size, 11)
    order = torch.randperm(len(frames.tiles))
    renumbered = TileFrames(order.argsort().int()[frames.ids], frames.tiles[order])
    function = functools.partial(look_up, encoder)
    pairs = zip(*(with_gradients(function, weights, f) for f in (frames, renumbered)), strict=True)
    assert all(torch.equal(*pair) for pair in pairs)


@torch.no_grad()
def test_the_frozen_table_follows_a_growing_dictionary():
    encoder, weights, frames = setting("conv8x8", 8, 11)
    frozen = FrozenLookup(encoder, weights)
    for known in (1, 2, 3, 17, 40):
        so_far = TileFrames(frames.ids % known, frames.tiles[:known])
        assert torch.equal(frozen(so_far), look_up(encoder, weights, so_far))


@pytest.mark.parametrize(
    ("name", "size", "geometry"),
    [("conv8x8", 8, ((8, 8), (8, 8), (0, 0))), ("conv3x3", 1, ((3, 3), (1, 1), (1, 1)))],
)
def test_the_plain_encoders_are_the_papers(name, size, geometry):
    encoder = BUILT_IN[name](View(11, 11, size))
    first, second = encoder.first, encoder.second
    assert isinstance(first, nn.Conv2d)
    assert (first.kernel_size, first.stride, first.padding) == geometry
    assert (first.out_channels, second.weight.shape) == (16, (32, 16, 4, 4))
