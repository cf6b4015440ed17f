"""Runs any core that satisfies the contract, one step and one agent at a time."""

from typing import Any

import torch
import tree
from torch import nn

from encoders.stacked import Weights, split_agents
from substrates_rl import plugins
from substrates_rl.errors import InputError
from substrates_rl.networks.cores import State
from substrates_rl.networks.functional import call_with


def initial_leaves(core: Any) -> State:
    return [leaf.detach() for leaf in tree.flatten(core.initial_state())]


def output_size(name: str, core: nn.Module, inputs: int) -> int:
    """Returns the core's output width. Runs it once, and checks it against the contract."""
    with plugins.plugin_errors(name, "give initial_state(), a tree of tensors"):
        start = core.eval().initial_state()  # type: ignore[operator]
        leaves = [leaf.expand(2, *leaf.shape).clone() for leaf in initial_leaves(core)]
    with (
        plugins.plugin_errors(name, f"run forward(x [batch, {inputs}], state) -> (output, state)"),
        torch.no_grad(),
    ):
        output, state = core(torch.zeros(2, inputs), tree.unflatten_as(start, leaves))
        tree.assert_same_structure(start, state, check_types=False)
        found = [(list(leaf.shape), leaf.dtype) for leaf in tree.flatten(state)]
        is_matrix = output.ndim == 2 and len(output) == 2 and output.dtype == torch.float32
    if not is_matrix:
        raise InputError(
            f"{name} must give a float32 output [batch, features], but gave {output.dtype} "
            f"{list(output.shape)} for a batch of 2."
        )
    if found != (expected := [(list(leaf.shape), leaf.dtype) for leaf in leaves]):
        raise InputError(
            f"{name} must give a state like initial_state() with a batch axis in front: {expected} "
            f"for a batch of 2, and not {found}."
        )
    return output.shape[1]


def unroll(
    core: nn.Module, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State
) -> tuple[torch.Tensor, State]:
    """Runs `core` over sequences, with the same shapes and resets as `StackedCore.unroll`."""
    results = [
        call_with(core, row, _unroll_one, x[agent], first[agent], [leaf[agent] for leaf in state])
        for agent, row in enumerate(split_agents(weights) or [{}] * len(x))
    ]
    outputs, states = zip(*results, strict=True)
    return torch.stack(outputs), [torch.stack(leaves) for leaves in zip(*states, strict=True)]


def _unroll_one(
    core: Any, x: torch.Tensor, first: torch.Tensor, leaves: State
) -> tuple[torch.Tensor, State]:
    start, outputs = core.initial_state(), []
    fresh = [leaf.to(x.device) for leaf in tree.flatten(start)]
    for step, is_first in zip(x, first, strict=True):
        leaves = [
            torch.where(is_first.view(-1, *[1] * new.ndim), new, old)
            for new, old in zip(fresh, leaves, strict=True)
        ]
        output, state = core(step, tree.unflatten_as(start, leaves))
        outputs.append(output)
        leaves = tree.flatten(state)
    return torch.stack(outputs), leaves
