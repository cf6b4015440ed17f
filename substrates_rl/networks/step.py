"""Runs the network for one step of acting, on numpy arrays [agent, batch, ...]."""

import functools
from collections.abc import Callable, Mapping

import numpy as np
import torch

from encoders.lookup import FrozenLookup
from substrates_rl.networks.cores import LSTM, MinGRU
from substrates_rl.networks.kernels import acting
from substrates_rl.networks.network import VECTOR, Forward, Inputs, Network, StackedPass

_Arrays = Mapping[str, np.ndarray]
# Logits, values, the new state and the core's outputs.
_Result = tuple[np.ndarray, np.ndarray, list[np.ndarray], np.ndarray]
# Its arguments are observations, tile dictionaries, previous actions, `first` and the state.
Step = Callable[[_Arrays, _Arrays, np.ndarray, np.ndarray, list[np.ndarray]], _Result]


@torch.no_grad()
def bind_step(network: Network, weights: torch.Tensor) -> Step:
    """Returns the step for `weights` [agent, size], which must not change while it is in use."""
    forward = network.bind(network.layout.views(weights), frozen=True)
    is_usual = type(network.modules.core) in (LSTM, MinGRU) and network.views
    if isinstance(forward, StackedPass) and is_usual:
        return _FusedStep(network, forward, weights)
    return functools.partial(general_step, forward)


@torch.inference_mode()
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
    return (
        outputs.logits.numpy()[:, 0],
        outputs.value.numpy()[:, 0],
        state,
        outputs.features.numpy()[:, 0],
    )


class _FusedStep:
    def __init__(self, network: Network, forward: StackedPass, weights: torch.Tensor) -> None:
        starts = dict(zip(network.layout.shapes, network.layout.bounds, strict=False))

        def layer(weight: str, bias: str) -> list[int]:
            shape = network.layout.shapes.get(weight, (0, 0))
            return [starts.get(weight, 0), starts.get(bias, 0), *shape]

        dense = [
            *(f"mlp.{i}" for i in range(len(network.settings.mlp))),
            "core.input",
            "policy",
            "value",
        ]
        layers = [layer(f"{name}.weight", f"{name}.bias") for name in dense]
        layers.insert(-2, layer("core.recurrent", ""))
        stride, length = (
            weights.stride(0),
            (len(weights) - 1) * weights.stride(0) + weights.shape[1],
        )
        self._weights = weights.as_strided([length], [1]).numpy(), stride, np.array(layers)
        self._encode = torch.inference_mode()(forward.encode)
        self._lookup, self._known, self._table = None, -1, np.empty(0)
        [(self._key, lookup), *others], encoder = (
            forward.encoders.items(),
            network.modules.encoders[0],
        )
        if isinstance(lookup, FrozenLookup) and not encoder.radius and not others:
            self._lookup, self._corners = lookup, np.array(encoder.corners)

    def __call__(
        self,
        observations: _Arrays,
        tiles: _Arrays,
        previous_action: np.ndarray,
        first: np.ndarray,
        state: list[np.ndarray],
    ) -> _Result:
        features = self._features(observations, tiles)
        hidden, cell = state[0], state[-1]
        logits, values, hidden, cell = acting.step(
            features, observations[VECTOR], previous_action, first, hidden, cell, *self._weights
        )
        return logits, values, [hidden, cell][: len(state)], hidden

    def _features(self, observations: _Arrays, tiles: _Arrays) -> np.ndarray:
        if self._lookup is None:
            return self._encode(_tensors(observations), _tensors(tiles)).contiguous().numpy()
        if len(own := tiles[self._key]) > self._known:
            with torch.inference_mode():
                self._table, self._known = (
                    self._lookup.table(torch.from_numpy(own)).numpy(),
                    len(own),
                )
        return acting.look_up(self._table, observations[self._key], self._corners)


def _tensors(arrays: _Arrays) -> dict[str, torch.Tensor]:
    return {key: torch.from_numpy(array) for key, array in arrays.items()}
