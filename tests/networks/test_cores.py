import math

import numpy as np
import pytest
import torch
import tree
from torch import nn

from substrates_rl.networks import custom_core
from substrates_rl.networks.cores import CORES
from substrates_rl.networks.kernels.acting import log_softmax, sample, sample_reference
from substrates_rl.networks.kernels.lstm import lstm_sequence_reference
from substrates_rl.networks.kernels.mingru import mingru_sequence, mingru_sequence_reference
from substrates_rl.networks.routing import RoutedStep
from substrates_rl.networks.scans import lstm_scan, mingru_scan
from substrates_rl.networks.step import bind_step, general_step
from substrates_rl.planning.resolve import resolve
from tests.helpers import ARENA, tiny_config

AGENTS, STEPS, BATCH, INPUTS, SIZE = 2, 9, 5, 7, 32


def masked_loop(name, weights, x, first, state):
    """torch's own cells, one agent and one step at a time."""
    outputs = []
    for agent in range(AGENTS):
        row = {key: value[agent] for key, value in weights.items()}
        parameters = {
            "weight_ih": row["input.weight"].T,
            "bias_ih": row["input.bias"],
            "weight_hh": row["recurrent" if name == "lstm" else "recurrent.weight"].T,
            "bias_hh": row.get("recurrent.bias", torch.zeros(4 * SIZE)),
        }
        cell = (nn.LSTMCell if name == "lstm" else nn.GRUCell)(INPUTS, SIZE)
        carried = [leaf[agent] for leaf in state]
        for time in range(STEPS):
            carried = [leaf * ~first[agent, time, :, None] for leaf in carried]
            arguments = x[agent, time], (tuple(carried) if name == "lstm" else carried[0])
            result = torch.func.functional_call(cell, parameters, arguments)
            carried = list(result) if name == "lstm" else [result]
            outputs.append(carried[0])
    return torch.stack(outputs).view(AGENTS, STEPS, BATCH, SIZE)


@pytest.mark.parametrize("scale", [1, 300])  # The larger saturates the gates.
@pytest.mark.parametrize("kernels", [True, False])
@pytest.mark.parametrize("name", ["lstm", "gru"])
def test_a_core_equals_a_plain_masked_loop_in_outputs_and_gradients(name, kernels, scale):
    torch.manual_seed(0)
    core = CORES[name](INPUTS, SIZE)
    weights = {
        key: (0.3 * torch.randn(AGENTS, *value.shape)).requires_grad_()
        for key, value in core.state_dict().items()
    }
    x = (scale * torch.randn(AGENTS, STEPS, BATCH, INPUTS)).requires_grad_()
    first = torch.rand(AGENTS, STEPS, BATCH) < 0.25
    state = [torch.randn(AGENTS, BATCH, SIZE) for _ in core.initial_state()]
    direction, leaves = torch.randn(AGENTS, STEPS, BATCH, SIZE), [x, *weights.values()]
    ours = core.unroll(weights, x, first, state, kernels)[0]
    theirs = masked_loop(name, weights, x, first, state)
    torch.testing.assert_close(ours, theirs, rtol=0, atol=2e-6 * scale)
    gradients = [torch.autograd.grad(outputs, leaves, direction) for outputs in (ours, theirs)]
    for found, expected in zip(*gradients, strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=2e-4 * expected.abs().max().item())


def test_each_gate_starts_orthogonal():
    for gate in CORES["lstm"](INPUTS, SIZE).recurrent.detach().chunk(4, 1):
        torch.testing.assert_close(gate.T @ gate, torch.eye(SIZE), atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    "settings",
    [{}, {"mlp": [24]}, {"mlp": []}, {"layer_norm": True}, {"encoder": "narrow", "core": "mingru"}],
)
@torch.inference_mode()
def test_the_fused_step_equals_the_general_one(settings):
    network = resolve(tiny_config(ARENA, network=settings)).network
    flat = torch.stack([network.initial_weights(seed) for seed in range(2)])
    weights, random = (flat + 0.01).repeat_interleave(2, 0)[::2], np.random.default_rng(0)
    arguments = (
        {
            "RGB": random.integers(9, size=(2, 3, 11, 11), dtype=np.uint16),
            "vector": random.normal(size=(2, 3, 4)).astype("f"),
        },
        {"RGB": random.integers(30, size=(9, 8, 8, 3), dtype=np.uint8)},
        random.integers(8, size=(2, 3)),
        np.array([[True, False, False]] * 2),
        list(random.normal(size=(len(network.state_specs()), 2, 3, 128)).astype("f")),
    )
    general = general_step(network.bind(network.layout.views(weights), kernels=False), *arguments)
    torch.testing.assert_close(
        bind_step(network, weights)(*arguments), general, rtol=1e-4, atol=1e-4
    )


@pytest.mark.parametrize("scale", [1, 300])  # The larger would overflow a plain exponential.
def test_log_softmax_equals_torchs(scale):
    logits = scale * torch.randn(20, 9, generator=torch.Generator().manual_seed(0))
    np.testing.assert_allclose(log_softmax(logits.numpy()), logits.log_softmax(-1), 1e-6, 1e-6)


def test_sampling_equals_its_reference_and_the_probabilities():
    log_probs = np.log(np.tile([0.1, 0.6, 0.3], (1000, 1))).astype("f")
    draws = (np.arange(1000) + 0.5) / 1000
    actions, chosen = sample(log_probs, draws)
    np.testing.assert_array_equal((actions, chosen), sample_reference(log_probs, draws))
    assert np.bincount(actions).tolist() == [100, 600, 300]


@pytest.mark.parametrize("name", CORES)
def test_a_built_in_core_is_the_same_through_the_users_contract(name):
    torch.manual_seed(0)
    core = CORES[name](INPUTS, SIZE)
    weights = {key: 0.3 * torch.randn(AGENTS, *w.shape) for key, w in core.state_dict().items()}
    x, first = torch.randn(AGENTS, STEPS, BATCH, INPUTS), torch.rand(AGENTS, STEPS, BATCH) < 0.25
    state = [torch.randn(AGENTS, BATCH, SIZE) for _ in core.initial_state()]
    stacked = core.unroll(weights, x, first, state, True)
    torch.testing.assert_close(custom_core.unroll(core, weights, x, first, state), stacked)


def test_mingru_follows_its_equation_and_its_kernel_equals_the_reference():
    gates = torch.tensor([[0.0, 99.0], [0.0, -99.0], [math.log(3), 99.0]]).view(1, 3, 1, 2)
    first = torch.tensor([False, False, True]).view(1, 3, 1)
    outputs = mingru_sequence_reference(gates, first, torch.full((1, 1, 1), 3.0))
    assert outputs.flatten().tolist() == pytest.approx([2, 0.5, 0.75])

    torch.manual_seed(0)
    gates = torch.randn(AGENTS, STEPS, BATCH, 2 * SIZE, requires_grad=True)
    others = torch.rand(AGENTS, STEPS, BATCH) < 0.25, torch.randn(AGENTS, BATCH, SIZE)
    results = [run(gates, *others) for run in (mingru_sequence, mingru_sequence_reference)]
    torch.testing.assert_close(*results)
    direction = torch.randn_like(results[0])
    torch.testing.assert_close(
        *(torch.autograd.grad(output, gates, direction) for output in results)
    )


@pytest.mark.parametrize("name", ["lstm", "mingru"])
def test_a_gpus_scan_equals_the_reference_in_outputs_and_gradients(name):
    torch.manual_seed(0)
    first, hidden = torch.rand(AGENTS, STEPS, BATCH) < 0.25, torch.randn(AGENTS, BATCH, SIZE)
    if name == "lstm":
        shapes = [(STEPS, BATCH, INPUTS), (INPUTS, 4 * SIZE), (4 * SIZE,), (SIZE, 4 * SIZE)]
        functions, others = (lstm_scan, lstm_sequence_reference), (first, hidden, hidden.flip(1))
    else:
        shapes = [(STEPS, BATCH, 2 * SIZE)]
        functions, others = (mingru_scan, mingru_sequence_reference), (first, hidden)
    leaves = [(0.3 * torch.randn(AGENTS, *shape)).requires_grad_() for shape in shapes]
    results = [function(*leaves, *others) for function in functions]
    torch.testing.assert_close(*results)
    outputs = [result[0] for result in results] if name == "lstm" else results
    direction = torch.randn_like(outputs[0])
    torch.testing.assert_close(
        *(torch.autograd.grad(output, leaves, direction) for output in outputs)
    )


@pytest.mark.parametrize(
    "settings", [{}, {"core": "mingru"}, {"core": "gru"}, {"fast_path": False}], ids=str
)
def test_each_routed_seat_gets_what_its_own_row_would_give_it(settings):
    network = resolve(tiny_config(ARENA, network=settings, league="diverse")).network
    weights = torch.stack([network.initial_weights(seed) for seed in range(4)])
    weights += 0.03 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
    random, rows = np.random.default_rng(0), np.array([3, 0, -1, 3, 3, 1, 3, 3, 0])
    tiles = {"RGB": random.integers(30, size=(9, 8, 8, 3), dtype=np.uint8)}
    frames = random.integers(9, size=(1, 9, 11, 11), dtype=np.uint16)
    if not network.settings.fast_path:
        frames, tiles = random.integers(30, size=(1, 9, 88, 88, 3), dtype=np.uint8), {}
    observations = {"RGB": frames} | {
        key: random.normal(size=(1, 9, size)).astype("f")
        for key, size in {"vector": 4, "conditioning": network.conditioning.size}.items()
    }
    state = list(random.normal(size=(len(network.state_specs()), 1, 9, 128)).astype("f"))
    arguments = (
        observations,
        tiles,
        random.integers(8, size=(1, 9)),
        np.eye(1, 9, dtype=bool),
        state,
    )
    step = RoutedStep(network, weights)
    step.route(rows)
    routed = tree.flatten(step(*arguments))
    for row in (0, 1, 3):
        forward = network.bind(network.layout.views(weights[[row]]), kernels=False)
        for found, expected in zip(
            routed, tree.flatten(general_step(forward, *arguments)), strict=True
        ):
            np.testing.assert_allclose(
                found[0, rows == row], expected[0, rows == row], atol=1e-3, rtol=1e-3
            )
    assert not any(found[0, 2].any() for found in routed)
