import numpy as np
import pytest
import torch
from torch import nn

from encoders import BUILT_IN, Cells, Conv8x8, View
from encoders.binding import bindable
from encoders.forms import Mode, Plain
from encoders.split_lookup import SplitLookup, checked_split
from encoders.stacked import TileFrames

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


def with_gradients(encoder, mode, weights, frames):
    features = encoder.bind(weights, mode)(frames)
    direction = torch.randn(features.shape, generator=torch.Generator().manual_seed(1))
    return features, *torch.autograd.grad(features, list(weights.values()), direction)


@pytest.mark.parametrize("mode", [Mode.LEARNING, Mode.TORCH])
@pytest.mark.parametrize("cells", [11, 5])
@pytest.mark.parametrize(("name", "size"), CASES)
def test_outputs_and_gradients_equal_plain_conv2d(name, size, cells, mode):
    encoder, weights, frames = setting(name, size, cells)
    plain = with_gradients(encoder, Mode.PLAIN, weights, frames)
    ours = with_gradients(encoder, mode, weights, frames)
    assert plain[0].shape == (AGENTS, 6, (cells - 3) ** 2 * 32)
    for expected, found in zip(plain, ours, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize(("name", "size"), CASES[:2])
def test_the_numbering_of_tiles_changes_no_bit(name, size):
    encoder, weights, frames = setting(name, size, 11)
    order = torch.randperm(len(frames.tiles))
    renumbered = TileFrames(order.argsort().int()[frames.ids], frames.tiles[order])
    results = [with_gradients(encoder, Mode.LEARNING, weights, f) for f in (frames, renumbered)]
    pairs = zip(*results, strict=True)
    assert all(torch.equal(*pair) for pair in pairs)


@pytest.mark.parametrize(("name", "size"), [*CASES[:2], ("narrow", 8)])
@torch.no_grad()
def test_the_frozen_table_follows_a_growing_dictionary(name, size):
    encoder, weights, frames = setting(name, size, 11)
    frozen = encoder.bind(weights, Mode.ACTING)
    for known in (1, 2, 3, 17, 40):
        so_far = TileFrames(frames.ids % known, frames.tiles[:known])
        assert torch.equal(frozen(so_far), encoder.bind(weights, Mode.LEARNING)(so_far))


@torch.no_grad()
def test_each_group_of_seats_acts_with_its_agents_weights():
    encoder, weights, frames = setting("narrow", 8, 11)
    seats = frames.ids[1:2]
    by_agent = encoder.bind(weights, Mode.PLAIN)(frames._replace(ids=seats.repeat(AGENTS, 1, 1, 1)))
    form, groups = encoder.bind(weights, Mode.ACTING), np.array([(2, 0, 1), (0, 1, 6)])
    found = form.act(seats.numpy().astype(np.uint16), frames.tiles.numpy(), groups)
    assert form.takes_groups
    np.testing.assert_allclose(found, torch.cat([by_agent[2, :1], by_agent[0, 1:]]), atol=1e-4)


def test_a_subclass_runs_its_forward_and_keeps_its_embeddings():
    class Negated(Conv8x8):
        def forward(self, frames):
            return -super().forward(frames)

    class Renamed(Cells):
        pass

    built_in, weights, frames = setting("conv8x8", 8, 5)
    view, expected = built_in.view, -built_in.bind(weights, Mode.PLAIN)(frames)
    for mode in Mode:
        with torch.no_grad():
            found = bindable(Negated(view).eval(), view).bind(weights, mode)(frames)
        torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    view = View(5, 5, 1, 3, 9)
    assert bindable(Renamed(view), view).embeddings == ("first.weight",)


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


class Wide(nn.Module):
    def __init__(self, view):
        super().__init__()
        self.first, self.mix = nn.Conv2d(3, 6, 4, stride=4), nn.Conv2d(6, 5, 2, stride=2)
        self.second = nn.Conv2d(5, 7, (3, 2), stride=(2, 1), padding=(2, 1), dilation=(1, 2))
        self.last = nn.Linear(7, 4)

    def forward(self, frames):
        maps = self.second(self.mix(torch.tanh(self.first((frames - 0.5) * 2))).relu_())
        return self.last(nn.functional.gelu(maps).mean((2, 3))).reshape(frames.shape[0], -1)


class Residual(nn.Module):
    def __init__(self, view):
        super().__init__()
        self.first, self.block = nn.Conv2d(3, 4, 8, 8, bias=False), nn.Conv2d(4, 4, 3, padding=1)

    def forward(self, frames):
        cells = self.first(frames)
        return (cells + self.block(cells)).flatten(1)


class Branching(Residual):
    def forward(self, frames):
        return super().forward(frames) if frames.max() > 0 else self.first(frames).flatten(1)


class ReadsPixelsTwice(Residual):
    def forward(self, frames):
        return super().forward(frames) + frames.mean((1, 2, 3))[:, None]


class Noisy(Residual):
    def forward(self, frames):
        return super().forward(frames) + torch.randn(1)


class Viewing(Wide):
    def forward(self, frames):
        maps = self.second(self.mix(self.first(frames)).relu())
        return maps.view(maps.size(0), -1) + self.last.weight.sum() + self.last.bias.sum()


def overlapping(view):
    return nn.Sequential(nn.Conv2d(3, 4, 8, stride=4), nn.Flatten())


def in_place(view):
    layers = nn.Conv2d(3, 16, 8, 8), nn.ReLU(True), nn.Conv2d(16, 32, 4, bias=False), nn.ReLU(True)
    return nn.Sequential(*layers, nn.Flatten())


@pytest.mark.parametrize(
    ("build", "window"), [(Wide, "second"), (Viewing, "second"), (Residual, None), (in_place, "2")]
)
def test_a_users_encoder_gives_the_same_through_a_lookup(build, window):
    built_in, _, frames = setting("conv8x8", 8, 7)
    view, encoder = built_in.view, build(built_in.view).eval()
    weights = {
        key: (0.2 * torch.randn(AGENTS, *value.shape)).requires_grad_()
        for key, value in encoder.state_dict().items()
    }
    parts = checked_split(encoder, view)
    assert (parts.window and parts.window[0]) == window
    traced = bindable(encoder, view)
    plain = with_gradients(traced, Mode.PLAIN, weights, frames)
    ours = with_gradients(traced, Mode.LEARNING, weights, frames)
    for expected, found in zip(plain, ours, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-5 * expected.abs().max().item())
    with torch.no_grad():
        frozen = traced.bind(weights, Mode.ACTING)
        assert isinstance(frozen, SplitLookup)
        for known in (1, 3, 40):
            so_far = TileFrames(frames.ids % known, frames.tiles[:known])
            expected = Plain(encoder, view, weights)(so_far)
            torch.testing.assert_close(frozen(so_far), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("build", [Branching, ReadsPixelsTwice, Noisy, overlapping])
def test_an_encoder_that_a_lookup_would_change_keeps_its_pixels(build):
    view = View(7, 7, 8)
    assert checked_split(build(view).eval(), view) is None


def test_frames_are_contiguous_for_a_users_own_script():
    view = View(5, 5, 8)
    assert view.as_input(torch.zeros(2, 40, 40, 3, dtype=torch.uint8)).view(2, -1).shape == (
        2,
        4800,
    )
