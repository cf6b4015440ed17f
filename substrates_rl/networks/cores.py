"""Recurrent cores: the contract, and the built-in ones."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from encoders.kernels.affine import affine, affine_reference
from encoders.stacked import Weights
from substrates_rl.networks.dense import Dense
from substrates_rl.networks.kernels.lstm import lstm_sequence, lstm_sequence_reference
from substrates_rl.networks.kernels.mingru import mingru_sequence, mingru_sequence_reference
from substrates_rl.networks.scans import lstm_scan, mingru_scan

State = list[torch.Tensor]  # The leaves of a core's state, each [agent, batch, ...].


class Core(nn.Module):
    """Base class for recurrent cores, which sit between the MLP and the policy and value heads.

    A core is built as `Core(inputs, size, **options)`. It must be deterministic, keep all its
    memory in its state, and treat the rows of a batch independently.

    Args:
        inputs: The width of the input.
        size: The config's `network.core_size`.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()

    def initial_state(self) -> Any:
        """Builds one seat's state at the start of an episode.

        Returns:
            Any tree of tensors, with no batch axis. It must be the same on every call.
        """
        raise NotImplementedError

    def forward(self, x: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
        """Runs one step.

        Args:
            x: The input, [batch, inputs].
            state: A tree like `initial_state()`, whose leaves are [batch, ...].

        Returns:
            The float32 output [batch, feature], of any width, and the next state, with the same
            structure, shapes and types as `state`.
        """
        raise NotImplementedError


class StackedCore(Core):
    """A core that can also run whole sequences for a stack of agents in one, faster call."""

    def unroll(
        self, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State, kernels: bool
    ) -> tuple[torch.Tensor, State]:
        """Maps x [agent, time, batch, input] to outputs [agent, time, batch, output].

        The state is reset before each step where `first` [agent, time, batch] is set.
        `kernels` says whether the compiled CPU kernels may be used.
        """
        raise NotImplementedError

    def forward(self, x: torch.Tensor, state: Any) -> tuple[torch.Tensor, Any]:
        weights = {name: weight[None] for name, weight in self.named_parameters()}
        never = x.new_zeros(1, 1, len(x), dtype=torch.bool)
        outputs, state = self.unroll(weights, x[None, None], never, [s[None] for s in state], False)
        return outputs[0, 0], [leaf[0] for leaf in state]


class NoCore(StackedCore):
    def initial_state(self) -> list[torch.Tensor]:
        return []

    def unroll(
        self, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State, kernels: bool
    ) -> tuple[torch.Tensor, State]:
        return x, state


class LSTM(StackedCore):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        self.output_size = size
        self.input = Dense(inputs, size, gates=4)
        self.recurrent = Dense(size, size, gates=4).weight

    def initial_state(self) -> list[torch.Tensor]:
        return [torch.zeros(self.output_size), torch.zeros(self.output_size)]

    def unroll(
        self, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State, kernels: bool
    ) -> tuple[torch.Tensor, State]:
        sequence: Callable[..., Any] = lstm_sequence if kernels else lstm_sequence_reference
        sequence = lstm_scan if _is_long_on_a_gpu(x) else sequence
        layers = weights["input.weight"], weights["input.bias"], weights["recurrent"]
        outputs, cell = sequence(x, *layers, first, state[0], state[1])
        return outputs, [outputs[:, -1], cell]


class LSTMWithMLP(LSTM):
    """An LSTM, and then a normalised layer that reads both its output and its input.

    With it, what is remembered can decide how the view is read within one step.
    """

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        self.output = Dense(size + inputs, size, gain=nn.init.calculate_gain("relu"))

    def unroll(
        self, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State, kernels: bool
    ) -> tuple[torch.Tensor, State]:
        hidden, state = super().unroll(weights, x, first, state, kernels)
        linear, both = affine if kernels else affine_reference, torch.cat([hidden, x], -1)
        y = linear(both.flatten(1, 2), weights["output.weight"], weights["output.bias"])
        return nn.functional.layer_norm(y, y.shape[-1:]).relu().view_as(hidden), state


class GRU(StackedCore):
    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        self.output_size = size
        self.input = Dense(inputs, size, gates=3)
        self.recurrent = Dense(size, size, gates=3)

    def initial_state(self) -> list[torch.Tensor]:
        return [torch.zeros(self.output_size)]

    def unroll(
        self, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State, kernels: bool
    ) -> tuple[torch.Tensor, State]:
        linear = affine if kernels else affine_reference
        [hidden], outputs, size = state, [], self.output_size
        steps = zip(_project_inputs(weights, x, kernels).unbind(1), first.unbind(1), strict=True)
        for from_input, is_first in steps:
            hidden = hidden.masked_fill(is_first[..., None], 0)
            from_state = linear(hidden, weights["recurrent.weight"], weights["recurrent.bias"])
            gates = (from_input[..., : 2 * size] + from_state[..., : 2 * size]).sigmoid()
            reset, update = gates.chunk(2, -1)
            candidate = (from_input[..., 2 * size :] + reset * from_state[..., 2 * size :]).tanh()
            hidden = candidate + update * (hidden - candidate)
            outputs.append(hidden)
        return torch.stack(outputs, 1), [hidden]


class MinGRU(StackedCore):
    """A GRU whose gates read only the input, so it has no recurrent matrix."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__(inputs, size)
        self.output_size = size
        self.input = Dense(inputs, size, gates=2)
        # Units start with memories from one step to about twenty.
        self.input.bias.data[:size] = torch.linspace(-3, 3, size)

    def initial_state(self) -> list[torch.Tensor]:
        return [torch.zeros(self.output_size)]

    def unroll(
        self, weights: Weights, x: torch.Tensor, first: torch.Tensor, state: State, kernels: bool
    ) -> tuple[torch.Tensor, State]:
        sequence = mingru_sequence if kernels else mingru_sequence_reference
        sequence = mingru_scan if _is_long_on_a_gpu(x) else sequence
        outputs = sequence(_project_inputs(weights, x, kernels), first, state[0])
        return outputs, [outputs[:, -1]]


CORES: dict[str, type[StackedCore]] = {
    "lstm": LSTM,
    "lstm_mlp": LSTMWithMLP,
    "gru": GRU,
    "mingru": MinGRU,
    "none": NoCore,
}


def _project_inputs(weights: Weights, x: torch.Tensor, kernels: bool) -> torch.Tensor:
    """Computes the input term of the gates, for all steps in one matrix product."""
    linear = affine if kernels else affine_reference
    gates = linear(x.flatten(1, 2), weights["input.weight"], weights["input.bias"])
    return gates.view(*x.shape[:3], -1)


def _is_long_on_a_gpu(x: torch.Tensor) -> bool:
    """Single steps are left to the references, which pass gradients through the state."""
    return not x.is_cpu and x.shape[1] > 1
