"""What differs with the number of workers: the dictionary, and which agents share a stack."""

import pytest
import torch
from torch import nn

from encoders import Attention, View
from encoders.binding import bindable
from encoders.forms import Mode
from encoders.stacked import TileFrames


def attention():
    encoder = Attention(View(5, 5, 1, 3, 40))
    return encoder, (1, 1, 3), 40, encoder.bind


def split():
    layers = nn.Conv2d(3, 6, 4, 4), nn.Tanh(), nn.Conv2d(6, 10, 2, 2), nn.GELU(), nn.Flatten()
    encoder, view = nn.Sequential(*layers).eval(), View(5, 5, 8)
    return encoder, (8, 8, 3), 256, bindable(encoder, view).bind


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
        bind(stack, Mode.LEARNING)(frames).square().sum().backward()
        return torch.cat([w.grad[0].flatten() for w in stack.values()])

    order = torch.randperm(37)
    alone = TileFrames(order.argsort().int()[frames.ids[:1]], frames.tiles[order])
    assert torch.equal(gradients(1, alone), gradients(2, frames))


@torch.no_grad()
def test_acting_gives_the_same_bits_however_the_dictionary_grew(setting):
    bind, weights, frames = setting
    gradual = bind(weights, Mode.ACTING)
    for known in (1, 2, 9, 100):
        gradual(TileFrames(frames.ids % known, frames.tiles[:known]))
    assert torch.equal(gradual(frames), bind(weights, Mode.ACTING)(frames))
