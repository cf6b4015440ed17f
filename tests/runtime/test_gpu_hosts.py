"""What differs on a host with a GPU, tested with stand-ins for the device."""

import sys
from pathlib import Path

import pytest
import torch

import substrates_rl as srl
from substrates_rl._util.seeding import seeded
from substrates_rl.planning.resolve import resolve
from tests.helpers import python, tiny_config, without_timings

BACKWARD_IN_PARENT_AND_WORKERS = """
import torch
from substrates_rl.runtime.pool import Pool
from substrates_rl.runtime.processes import can_fork

class Worker:
    def __init__(self, context): pass
    def learn(self): torch.ones(1, requires_grad=True).sum().backward()

# autograd starts a thread for this device, as it does for a GPU.
torch.utils.backend_registration._setup_privateuseone_for_python_backend()
before = can_fork()
Worker(None).learn()
with Pool(2, Worker, may_fork=True) as pool:
    pool.call("learn")
print(before, can_fork(), torch.cuda.is_initialized())
"""
DRAWING = """
import random, numpy as np, torch, substrates_rl as srl

def draw():
    return float(torch.rand(())) + np.random.rand() + random.random()

class Noise(srl.Reward):
    def __init__(self, agents):
        super().__init__(agents)
        self.offset = draw()

    def __call__(self, step):
        return step.rewards + self.offset + draw()

class Noisy(torch.nn.Sequential):
    def __init__(self, view):
        super().__init__(torch.nn.Conv2d(3, 2, 8, 8), torch.nn.Flatten())
        self[0].bias.data += draw()

    def forward(self, x):
        return super().forward(x) * (draw() if torch.is_grad_enabled() else 1)
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="workers fork only on Linux")


@linux_only
@pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot make a device in Python",
)
def test_workers_learn_after_a_backward_pass_in_their_parent():
    result = python(BACKWARD_IN_PARENT_AND_WORKERS)
    assert result.stdout.split() == ["True", "False", "False"], result.stderr


@linux_only
def test_without_a_device_a_backward_pass_leaves_forking_on_and_cuda_turns_it_off():
    result = python(
        "import torch; from substrates_rl.runtime.processes import can_fork\n"
        "torch.ones(1, requires_grad=True).sum().backward(); print(can_fork())\n"
        "torch.cuda.is_initialized = lambda: True; print(can_fork())",
        CUDA_VISIBLE_DEVICES="",
    )
    assert result.stdout.split() == ["True", "False"], result.stderr


def test_plug_ins_that_draw_from_global_generators_repeat_with_the_seed():
    Path("drawing.py").write_text(DRAWING)
    config = tiny_config(reward="drawing.py:Noise", network={"encoder": "drawing.py:Noisy"})
    metrics = []
    for outer_seed in (1, 2):
        with seeded(outer_seed):
            metrics.append(without_timings(srl.train(config, f"run{outer_seed}").metrics))
    assert metrics[0] == metrics[1]


class FakeCuda:
    """One generator, and torch's lazy start: a seed given before the start applies at the start."""

    device = "cuda:0"

    def __init__(self, monkeypatch, started):
        self.started, self._generator = started, torch.Generator()
        monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: True)
        monkeypatch.setattr(torch.cuda, "is_initialized", lambda: self.started)
        monkeypatch.setattr(torch.cuda, "default_generators", (self,))
        monkeypatch.setattr(torch.cuda, "manual_seed_all", self.manual_seed)

    def __getattr__(self, name):
        return getattr(self._generator, name)

    def draw(self):
        self.started = True
        return torch.rand((), generator=self._generator).item()


@pytest.mark.parametrize("started", [False, True])
def test_cuda_draws_in_a_networks_constructor_follow_its_seed(started, monkeypatch):
    network, drawn = resolve(tiny_config()).network, []
    modules = network.modules

    def build(network):
        drawn.append(cuda.draw())
        return modules

    monkeypatch.setattr("substrates_rl.networks.network.AgentModules", build)
    for callers_seed, seed in [(1, 7), (2, 7), (1, 8)]:
        cuda = FakeCuda(monkeypatch, started)
        torch.manual_seed(callers_seed)
        network.initial_weights(seed)
        assert cuda.draw() == torch.rand(()).item()  # Both still follow the caller's seed.
    assert drawn[0] == drawn[1] != drawn[2]
