import pytest
import torch

from encoders import Attention, EncoderError, View
from encoders.attention import CHANNELS, DIRECTIONS, HEADS
from encoders.forms import Mode
from encoders.stacked import TileFrames
from tests.encoders.test_lookup import with_gradients


def setting(rows, columns, own_cell=None):
    torch.manual_seed(0)
    view = View(rows, columns, 1, 3, 20, own_cell)
    agents = [Attention(view).state_dict() for _ in range(2)]
    weights = {name: torch.stack([agent[name] for agent in agents]) for name in agents[0]}
    weights["slopes"] = torch.rand(2, HEADS)
    ids = torch.randint(30, (2, 5, rows, columns), dtype=torch.int32)
    frames = TileFrames(ids, torch.randint(20, (30, 1, 1, 3), dtype=torch.uint8))
    return Attention(view), {name: w.requires_grad_() for name, w in weights.items()}, frames


@pytest.mark.parametrize("size", [(11, 11), (5, 5), (4, 7), (1, 1), (7, 7, (3, 1))])
def test_the_kernels_give_the_outputs_and_gradients_of_forward(size):
    encoder, weights, frames = setting(*size)
    plain = with_gradients(encoder, Mode.PLAIN, weights, frames)
    ours = with_gradients(encoder, Mode.LEARNING, weights, frames)
    for expected, found in zip(plain, ours, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * expected.abs().max().item())


@torch.no_grad()
def test_the_frozen_table_follows_a_growing_dictionary():
    encoder, weights, frames = setting(5, 5)
    frozen = encoder.bind(weights, Mode.ACTING)
    for known in (1, 1, 7, 30):
        some = TileFrames(frames.ids % known, frames.tiles[:known])
        torch.testing.assert_close(frozen(some), encoder.bind(weights, Mode.LEARNING)(some))


@pytest.mark.parametrize(
    ("own_cell", "nearer", "sides"),
    [
        (None, (7, 5), [1, 0, 0, 0]),
        (None, (10, 2), [0, 1, 0, 1]),
        (None, (9, 6), [0, 0, 1, 0]),
        ((5, 4), (7, 5), [0, 1, 1, 0]),
    ],
)
@torch.no_grad()
def test_a_head_points_to_the_nearer_of_two_matches(own_cell, nearer, sides):
    encoder = Attention(View(11, 11, 1, 3, 4, own_cell))
    for weight in encoder.parameters():
        weight.zero_()
    encoder.labels[2, 0], encoder.queries.bias[CHANNELS], encoder.slopes[0] = 1, 20, 3
    frames = torch.ones(1, 3, 11, 11, dtype=torch.long)
    frames[0, 1, 3, 9] = frames[0, 1, nearer[0], nearer[1]] = 2
    found = encoder(frames)[0, : DIRECTIONS * HEADS : HEADS] / 2
    assert found[:4].tolist() == pytest.approx(sides, abs=1e-3)  # Ahead, behind, right and left.


def test_pixels_are_refused():
    with pytest.raises(EncoderError, match="reads ids"):
        Attention(View(11, 11, 8))
