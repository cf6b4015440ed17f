"""Runs the network for one step of acting, on numpy arrays [agent, batch, ...]."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import torch

from encoders.stacked import Weights
from substrates_rl.networks.cores import LSTM
from substrates_rl.networks.functional import symlog
from substrates_rl.networks.kernels import acting
from substrates_rl.networks.network import VECTOR, Forward, Inputs, Network, StackedPass

_Arrays = Mapping[str, np.ndarray]
# Logits, values, the new state and the core's outputs.
_Result = tuple[torch.Tensor, np.ndarray, list[np.ndarray], np.ndarray]
# Its arguments are observations, tile dictionaries, previous actions, `first` and the state.
Step = Callable[[_Arrays, _Arrays, np.ndarray, np.ndarray, list[np.ndarray]], _Result]


def bind_step(network: Network, weights: Weights) -> Step:
    forward = network.bind(weights, frozen=True)
    is_usual = type(network.modules.core) is LSTM and network.views and network.settings.mlp
    if isinstance(forward, StackedPass) and is_usual:
        return _FusedStep(forward)
    return functools.partial(general_step, forward)


def general_step(
    forward: Forward,
    observations: _Arrays,
    tiles: _Arrays,
    previous_action: np.ndarray,
    first: np.ndarray,
    state: list[np.ndarray],
) -> _Result:
    inputs = Inputs(
        {key: torch.from_numpy(array[:, None]) for key, array in observations.items()},
        _tensors(tiles),
        torch.from_numpy(previous_action[:, None]),
        torch.from_numpy(first[:, None]),
    )
    outputs = forward(inputs, list(map(torch.from_numpy, state)))
    state = [leaf.numpy() for leaf in outputs.state]
    return outputs.logits[:, 0], outputs.value.numpy()[:, 0], state, outputs.features.numpy()[:, 0]


class _FusedStep:
    def __init__(self, forward: StackedPass) -> None:
        core = {name: weight.numpy() for name, weight in forward.core_weights.items()}
        self._encode = forward.encode
        self._layers = (
            tuple((weight.numpy(), bias.numpy()) for weight, bias in forward.mlp),
            (core["input.weight"], core["input.bias"]),
            core["recurrent"],
            tuple(part.numpy() for part in forward.readout),
        )

    def __call__(
        self,
        observations: _Arrays,
        tiles: _Arrays,
        previous_action: np.ndarray,
        first: np.ndarray,
        state: list[np.ndarray],
    ) -> _Result:
        tensors = _tensors(observations)
        features = self._encode(tensors, _tensors(tiles)).contiguous().numpy()
        vector = symlog(tensors[VECTOR]).numpy()
        heads, *state = acting.step(features, vector, previous_action, first, *state, *self._layers)
        return torch.from_numpy(heads[..., :-1]), heads[..., -1], state, state[0]


def _tensors(arrays: _Arrays) -> dict[str, torch.Tensor]:
    return {key: torch.from_numpy(array) for key, array in arrays.items()}
