import pytest
import torch
from torch import nn

from substrates_rl.agents.cores import CORES

AGENTS, STEPS, BATCH, INPUTS, SIZE = 2, 9, 5, 7, 32


def masked_loop(name, weights, x, first, state):
    """torch's own cells, one agent and one step at a time."""
    outputs = []
    for agent in range(AGENTS):
        own = {key: value[agent] for key, value in weights.items()}
        parameters = {
            "weight_ih": own["input.weight"].T,
            "bias_ih": own["input.bias"],
            "weight_hh": own["recurrent" if name == "lstm" else "recurrent.weight"].T,
            "bias_hh": own.get("recurrent.bias", torch.zeros(4 * SIZE)),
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
