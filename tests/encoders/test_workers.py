"""What differs with the number of workers: the dictionary, and which agents share a stack."""

import pytest
import torch
from torch import nn

from encoders import Attention, View
from encoders.fast_attention import bind_attention
from encoders.split_lookup import SplitLookup, checked_split
from encoders.stacked import TileFrames


def attention():
    encoder = Attention(View(5, 5, 1, 3, 40))
    return encoder, (1, 1, 3), 40, lambda weights, frozen: bind_attention(encoder, weights, frozen)


def split():
    layers = nn.Conv2d(3, 6, 4, 4), nn.Tanh(), nn.Conv2d(6, 10, 2, 2), nn.GELU(), nn.Flatten()
    encoder, view = nn.Sequential(*layers).eval(), View(5, 5, 8)
    parts = checked_split(encoder, view)
    return encoder, (8, 8, 3), 256, lambda w, frozen: SplitLookup(parts, view, w, frozen)


@pytest.fixture(params=[attention, split])
def setting(request):
    torch.manual_seed(0)
    encoder, tile, values, bind = request.param()
    weights = {name: 0.2 * torch.randn(2, *w.shape) for name, w in encoder.state_dict().items()}
    ids = torch.randint(300, (2, 20, 5, 5), dtype=torch.int32)
    ids[0] %= 37
    return bind, weights, TileFrames(ids, torch.randint(values, (300, *tile)).byte())


def test_an_agent_learns_the_same_bits_beside_others_and_from_another_dictionary(setting):
    bind, weights, frames = setting

    def gradients(agents, frames):
        stack = {name: w[:agents].clone().requires_grad_() for name, w in weights.items()}
        bind(stack, False)(frames).square().sum().backward()
        return torch.cat([w.grad[0].flatten() for w in stack.values()])

    order = torch.randperm(37)
    alone = TileFrames(order.argsort().int()[frames.ids[:1]], frames.tiles[order])
    assert torch.equal(gradients(1, alone), gradients(2, frames))


@torch.no_grad()
def test_acting_gives_the_same_bits_however_the_dictionary_grew(setting):
    bind, weights, frames = setting
    gradual = bind(weights, True)
    for known in (1, 2, 9, 100):
        gradual(TileFrames(frames.ids % known, frames.tiles[:known]))
    assert torch.equal(gradual(frames), bind(weights, True)(frames))
