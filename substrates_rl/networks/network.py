"""The paper's network (encoder, MLP, core, policy and value heads), run for a stack of agents.

A `Network` holds no weights that train. It describes one agent, and is called with the weights of
any number of agents, so that one batched call serves them all.
"""

import functools
import itertools
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import torch
from torch import nn

from encoders.binding import bindable
from encoders.forms import Mode
from encoders.kernels.affine import affine, affine_reference
from encoders.stacked import TileFrames, Weights, split_agents, under
from substrates_rl import plugins
from substrates_rl._util.seeding import seeded
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.config.sections import NetworkSettings
from substrates_rl.networks import custom_core, encoder_choice
from substrates_rl.networks.behaviour import SAMPLING, Behaviour
from substrates_rl.networks.cores import CORES, State
from substrates_rl.networks.critics import Critics
from substrates_rl.networks.dense import Dense
from substrates_rl.networks.functional import NORM_EPSILON, symlog
from substrates_rl.networks.head_stack import HeadChoice, HeadStack
from substrates_rl.networks.layout import Layout
from substrates_rl.runtime.threads import one_thread
from substrates_rl.specs import ArraySpec

VECTOR, CONDITIONING = "vector", "conditioning"
# How the names of weights begin that playing does not need.
TRAINING_ONLY = ("heads.", "critics.", "league.")
# Views are mostly dark. With ReLU's usual gain, the view would reach the core a tenth as strongly
# as the previous action does, and the policy would take far longer to start using it.
_LAST_MLP_GAIN = 7.0
# A step moves a feature of pixels through 192 weights, and a feature of an id through one. At equal
# learning rates, embeddings would stay near their random start.
_EMBEDDING_RATE_FACTOR = 10.0


class Inputs(NamedTuple):
    """Steps of sequences. Every tensor but a dictionary's tiles is [agent, time, batch, ...]."""

    observations: Mapping[str, torch.Tensor]  # Each grid's frames, VECTOR, and any CONDITIONING.
    tiles: Mapping[str, torch.Tensor]  # The dictionaries, where frames are tile ids.
    previous_action: torch.Tensor
    first: torch.Tensor

    def at(self, times: slice) -> "Inputs":
        observations = {key: steps[:, times] for key, steps in self.observations.items()}
        return Inputs(
            observations, self.tiles, self.previous_action[:, times], self.first[:, times]
        )


class Outputs(NamedTuple):
    """What a stack of networks computes for sequences of steps.

    Attributes:
        logits: The policy's, [agent, time, batch, action].
        value: The critic's, [agent, time, batch].
        state: The core's state after the last step.
        features: The core's outputs, [agent, time, batch, feature].
    """

    logits: torch.Tensor
    value: torch.Tensor
    state: State
    features: torch.Tensor


Forward = Callable[[Inputs, State], Outputs]


class Conditioning(NamedTuple):
    """A further input, such as a goal or a preference, with the head that learns about it.

    A matrix with no bias adds it to the MLP's first layer. So an agent whose input is 0 is the
    plain network, and plays without the head.
    """

    size: int
    name: str  # Of the head, whose weights' names begin so.
    matrix: str  # The name of its weight [size, width].
    head: Callable[[int, int], nn.Module]  # Built from that width and the core's outputs.


class AgentModules(nn.Module):
    """One agent's modules, freshly initialised."""

    def __init__(self, network: "Network") -> None:
        super().__init__()
        adapter, settings, views = network.adapter, network.settings, network.views
        built = [encoder_choice.build_encoder(settings, key, views) for key in views]
        self.encoders = nn.ModuleList(encoder for encoder, _ in built)
        features = sum(width for _, width in built)
        widths = [features or adapter.vector_size, *settings.mlp]
        gains = [nn.init.calculate_gain("relu")] * (len(settings.mlp) - 1) + [_LAST_MLP_GAIN]
        layers = zip(itertools.pairwise(widths), gains, strict=False)
        self.mlp = nn.ModuleList(Dense(*sizes, gain) for sizes, gain in layers)
        actions = len(adapter.substrate.action_set)
        self.core_inputs = core_inputs = widths[-1] + adapter.vector_size + actions
        sizes = {"inputs": core_inputs, "size": settings.core_size}
        self.core = plugins.build(settings.core, CORES, nn.Module, sizes, settings.core_options)
        core_outputs = custom_core.output_size(settings.core, self.core, core_inputs)
        self.policy = Dense(core_outputs, actions, gain=0.01)
        self.value = Dense(core_outputs, 1)
        self.heads = HeadStack(network.head_choice, core_outputs, actions)
        self.critics = Critics(core_outputs, actions) if network.has_critics else None
        if conditioning := network.conditioning:
            self.add_module(conditioning.name, conditioning.head(settings.mlp[0], core_outputs))


class Network:
    def __init__(
        self,
        adapter: Adapter,
        settings: NetworkSettings,
        heads: HeadChoice | None = None,
        has_critics: bool = False,
        behaviour: Behaviour = SAMPLING,
        conditioning: Conditioning | None = None,
    ) -> None:
        """Heads, critics and conditioning serve training only. `behaviour` applies outside it."""
        self._arguments = adapter, settings, heads, has_critics, behaviour, conditioning
        self.conditioning = conditioning
        self.head_choice, self.has_critics, self.behaviour = heads, has_critics, behaviour
        self.adapter = adapter
        self.views = encoder_choice.views_of(adapter)
        self.settings = settings
        self.actions = len(adapter.substrate.action_set)
        self.modules = self._new_modules(seed=0)
        self.layout = Layout(self.modules)
        self.encoders = list(map(bindable, self.modules.encoders, self.views.values()))

    def __reduce__(self) -> tuple[Any, ...]:
        return plugins.reduced(Network, self._arguments, [dict(self.settings), self.head_choice])

    def activation(self, x: torch.Tensor) -> torch.Tensor:
        """Follows each of the MLP's layers. It may overwrite `x`."""
        if self.settings.layer_norm:
            x = nn.functional.layer_norm(x, x.shape[-1:], eps=NORM_EPSILON)
        return x.relu_()

    def rate_factors(self) -> dict[str, float]:
        """Returns the factors on the learning rate that are not 1, by the weight's name."""
        return {
            f"encoders.{index}.{name}": _EMBEDDING_RATE_FACTOR
            for index, encoder in enumerate(self.encoders)
            for name in encoder.embeddings
        }

    def on(self, device: str) -> "Network":
        """A copy for weights on `device`: an encoder may hold constants that must move too."""
        if device == "cpu":
            return self
        moved = Network(*self._arguments)
        moved.modules.to(device)
        return moved

    def initial_weights(self, seed: int) -> torch.Tensor:
        """One agent's weights, flat."""
        return self.layout.flatten(self._new_modules(seed).state_dict())

    def initial_state(self, agents: int, batch: int) -> State:
        leaves = custom_core.initial_leaves(self.modules.core)
        return [leaf.expand(agents, batch, *leaf.shape).clone() for leaf in leaves]

    def state_specs(self) -> list[ArraySpec]:
        leaves = (leaf.numpy() for leaf in custom_core.initial_leaves(self.modules.core))
        return [ArraySpec(leaf.shape, leaf.dtype) for leaf in leaves]

    def bind(self, weights: Weights, frozen: bool = False, kernels: bool | None = None) -> Forward:
        """The forward pass with these weights, each [agent, ...].

        `frozen` promises that no gradient is needed and that dictionaries only grow, so tables can
        be kept between calls. `kernels` defaults to whether the weights are on the CPU.
        """
        if not self.settings.fast_path:
            stacks = ({name: w[None] for name, w in row.items()} for row in split_agents(weights))
            passes = [StackedPass(self, stack, Mode.PLAIN) for stack in stacks]
            return functools.partial(_one_after_another, passes)
        if not (weights["value.bias"].is_cpu if kernels is None else kernels):
            return StackedPass(self, weights, Mode.TORCH)
        return StackedPass(self, weights, Mode.ACTING if frozen else Mode.LEARNING)

    def _new_modules(self, seed: int) -> AgentModules:
        with one_thread(), seeded(seed):
            return AgentModules(self).eval()


class StackedPass:
    def __init__(self, network: Network, weights: Weights, mode: Mode) -> None:
        modules = network.modules
        self._kernels, self._activation = mode.has_kernels, network.activation
        self._linear = affine if self._kernels else affine_reference
        forms = [
            encoder.bind(under(weights, f"encoders.{index}"), mode)
            for index, encoder in enumerate(network.encoders)
        ]
        self.encoders = dict(zip(network.views, forms, strict=True))
        self.mlp = [
            (weights[f"mlp.{i}.weight"], weights[f"mlp.{i}.bias"]) for i in range(len(modules.mlp))
        ]
        self._conditioning = weights[network.conditioning.matrix] if network.conditioning else None
        self._projected = forms[0].projected(*self.mlp[0]) if len(forms) == 1 and self.mlp else None
        self._core, self.core_weights = modules.core, under(weights, "core")
        self.readout = [
            torch.cat([weights[f"policy.{part}"], weights[f"value.{part}"]], -1)
            for part in ("weight", "bias")
        ]
        self._one_hot = torch.eye(network.actions, device=self.readout[0].device)

    def __call__(self, inputs: Inputs, state: State) -> Outputs:
        steps = inputs.first.shape  # [agent, time, batch]
        observations = {key: value.flatten(1, 2) for key, value in inputs.observations.items()}
        vector = symlog(observations[VECTOR])
        frames: list[Any] = [
            TileFrames(observations[key], inputs.tiles[key]) if inputs.tiles else observations[key]
            for key in self.encoders
        ]
        if self._projected:
            x = self._projected(*frames)
        else:
            features = list(map(operator.call, self.encoders.values(), frames)) or [vector]
            x = features[0] if len(features) == 1 else torch.cat(features, -1)
            x = self._linear(x, *self.mlp[0]) if self.mlp else x
        if (matrix := self._conditioning) is not None:
            x = x + self._linear(observations[CONDITIONING], matrix, torch.zeros_like(matrix[:, 0]))
        for layer in self.mlp[1:]:
            x = self._linear(self._activation(x), *layer)
        x = self._activation(x) if self.mlp else x
        previous_action = self._one_hot[inputs.previous_action] * ~inputs.first[..., None]
        x = torch.cat([x, vector, previous_action.flatten(1, 2)], -1).view(*steps, -1)
        sequences = self.core_weights, x, inputs.first, state
        if type(self._core) in CORES.values():  # A subclass may have changed `forward`.
            x, state = self._core.unroll(*sequences, self._kernels)
        else:
            x, state = custom_core.unroll(self._core, *sequences)
        heads = self._linear(x.flatten(1, 2), *self.readout).view(*steps, -1)
        return Outputs(heads[..., :-1], heads[..., -1], state, x)


def _one_after_another(passes: list[StackedPass], inputs: Inputs, state: State) -> Outputs:
    outputs = []
    for agent, forward in enumerate(passes):
        row = slice(agent, agent + 1)
        observations = {key: value[row] for key, value in inputs.observations.items()}
        steps = Inputs(observations, inputs.tiles, inputs.previous_action[row], inputs.first[row])
        outputs.append(forward(steps, [leaf[row] for leaf in state]))
    logits, values, states, features = zip(*outputs, strict=True)
    state = [torch.cat(leaves) for leaves in zip(*states, strict=True)]
    return Outputs(torch.cat(logits), torch.cat(values), state, torch.cat(features))
