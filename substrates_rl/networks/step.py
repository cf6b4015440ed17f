"""Runs the network for one step of acting, on numpy arrays [agent, batch, ...]."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import torch

from encoders.kernels.window_sum import equal_groups
from substrates_rl.networks.cores import LSTM, MinGRU
from substrates_rl.networks.kernels import acting
from substrates_rl.networks.network import (
    CONDITIONING,
    VECTOR,
    Forward,
    Inputs,
    Network,
    StackedPass,
)

_NO_CONDITIONING = np.empty((0, 0), np.float32)
Arrays = Mapping[str, np.ndarray]
# Logits, values, the new state and the core's outputs.
StepResult = tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]
# Its arguments are observations, tile dictionaries, previous actions, `first` and the state.
StepFunction = Callable[[Arrays, Arrays, np.ndarray, np.ndarray, list[np.ndarray]], StepResult]


@torch.no_grad()
def bind_step(network: Network, weights: torch.Tensor) -> StepFunction:
    """Returns the step for `weights` [agent, size], which must not change while it is in use."""
    forward = network.bind(network.layout.views(weights), frozen=True)
    is_usual = type(network.modules.core) in (LSTM, MinGRU) and network.views
    if isinstance(forward, StackedPass) and is_usual:
        return FusedStep(network, forward, weights)
    return functools.partial(general_step, forward)


@torch.inference_mode()
def general_step(
    forward: Forward,
    observations: Arrays,
    tiles: Arrays,
    previous_action: np.ndarray,
    first: np.ndarray,
    state: list[np.ndarray],
) -> StepResult:
    inputs = Inputs(
        {key: torch.from_numpy(array[:, None]) for key, array in observations.items()},
        {key: torch.from_numpy(array) for key, array in tiles.items()},
        torch.from_numpy(previous_action[:, None]),
        torch.from_numpy(first[:, None]),
    )
    logits, value, leaves, features = forward(inputs, list(map(torch.from_numpy, state)))
    state = [leaf.numpy() for leaf in leaves]
    return logits.numpy()[:, 0], value.numpy()[:, 0], state, features.numpy()[:, 0]


class FusedStep:
    def __init__(self, network: Network, forward: StackedPass, weights: torch.Tensor) -> None:
        starts = dict(zip(network.layout.shapes, network.layout.bounds, strict=False))

        def layer(weight: str, bias: str) -> list[int]:
            shape = network.layout.shapes.get(weight, (0, 0))
            return [starts.get(weight, 0), starts.get(bias, 0), *shape]

        mlp = [f"mlp.{i}" for i in range(len(network.settings.mlp))]
        dense = [*mlp, "core.input", "policy", "value"]
        layers = [layer(f"{name}.weight", f"{name}.bias") for name in dense]
        layers.insert(-3, layer(network.conditioning.matrix if network.conditioning else "", ""))
        layers.insert(-2, layer("core.recurrent", ""))
        stride = weights.stride(0)
        length = (len(weights) - 1) * stride + weights.shape[1]
        self._weights = weights.as_strided([length], [1]).numpy(), stride, np.array(layers)
        self._has_norm = network.settings.layer_norm
        (self._key, self._form), *self._other_forms = forward.encoders.items()
        # Whether rows of the weights may have unequal numbers of seats.
        self.takes_groups = all(form.takes_groups for form in forward.encoders.values())

    def __call__(
        self,
        observations: Arrays,
        tiles: Arrays,
        previous_action: np.ndarray,
        first: np.ndarray,
        state: list[np.ndarray],
        groups: np.ndarray | None = None,
    ) -> StepResult:
        """`groups` lists (row, first seat, end) for the flat seats. The default is by agent."""
        shape, seats = first.shape, first.size
        groups = equal_groups(*shape) if groups is None else groups
        features = self._form.act(observations[self._key], tiles[self._key], groups)
        for key, form in self._other_forms:
            features = np.hstack([features, form.act(observations[key], tiles[key], groups)])
        conditioning = observations.get(CONDITIONING)
        logits, values, hidden, cell = acting.step(
            features,
            observations[VECTOR].reshape(seats, observations[VECTOR].shape[2]),
            _NO_CONDITIONING if conditioning is None else conditioning.reshape(seats, -1),
            previous_action.ravel(),
            first.ravel(),
            state[0].reshape(seats, -1),
            state[-1].reshape(seats, -1),
            groups,
            *self._weights,
            self._has_norm,
        )
        state = [leaf.reshape(*shape, -1) for leaf in (hidden, cell)[: len(state)]]
        return logits.reshape(*shape, -1), values.reshape(shape), state, state[0]
