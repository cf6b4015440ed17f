"""Adam for a stack of rows, with one gradient norm and one state for each network.

The rows of a network start equal, and all take the step of their mean gradient. So neither sharing
nor sharding needs another code path.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch

from substrates_rl.algorithms.optim.adam import adam_step, adam_step_reference
from substrates_rl.algorithms.optim.muon import muon_step
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.networks.network import Network
from substrates_rl.networks.rows import Groups
from substrates_rl.runtime.heartbeat import beat
from substrates_rl.specs import ArraySpec

_BODY = ("encoders.", "mlp.", "core.")


def parameter_specs(groups: Groups, size: int, has_targets: bool = False) -> dict[str, ArraySpec]:
    rows = sum(map(len, groups))
    shapes: dict[str, tuple[int, ...]] = {"weights": (rows, size), "moments": (rows, 2, size)}
    if has_targets:
        shapes["target_weights"] = (rows, size)
    if len(groups) < rows:
        shapes["gradients"] = (2, rows, size)  # Two, in turns, so that a step needs one barrier.
    return {name: ArraySpec(shape, np.dtype(np.float32)) for name, shape in shapes.items()}


class StackedOptimiser:
    """Steps `rows` of `parameters`. Other workers step the others."""

    def __init__(
        self,
        network: Network,
        parameters: SharedArrays,
        groups: Groups,
        rows: range,
        barrier: Callable[[], None],
        device: str = "cpu",
        muon: bool = False,
    ) -> None:
        """With `muon`, the matrices before the output layers take Muon's steps instead."""
        self._matrices = [
            name
            for name in network.layout.trainable
            if muon and name.startswith(_BODY) and len(network.layout.shapes[name]) > 1
        ]
        self._layout = network.layout
        self._own, self._rows = rows, slice(rows.start, rows.stop)
        self._groups = [group for group in groups if set(group) & set(rows)]
        kept = [name for name in parameters.specs if name != "gradients"]
        self._home = {name: torch.from_numpy(parameters[name][self._rows]) for name in kept}
        self._tensors = {name: tensor.to(device) for name, tensor in self._home.items()}
        self._weights, self._moments = self._tensors["weights"], self._tensors["moments"]
        self._step = (
            adam_step if device == "cpu" and network.settings.fast_path else adam_step_reference
        )
        # Gradients meet in shared memory only if another worker holds part of some network.
        total = len(parameters["weights"])
        self._barrier = barrier if len(groups) < total and len(rows) < total else None
        if self._barrier:
            self._gradients, self._first_row = torch.from_numpy(parameters["gradients"]), 0
        else:
            self._gradients, self._first_row = torch.zeros_like(self._weights)[None], rows.start

    def weights(self) -> dict[str, torch.Tensor]:
        """This worker's rows, as leaves for autograd."""
        views = self._layout.views(self._weights)
        for name in self._layout.trainable:
            views[name] = views[name].detach().requires_grad_()
        return views

    def step(
        self,
        weights: Mapping[str, torch.Tensor],
        rate: float,
        max_norm: float,
        number: int,
        own_rates: Mapping[str, float] | None = None,
    ) -> torch.Tensor:
        """Applies the `.grad` of `weights` as step `number`. Returns the norms, [row].

        A weight with an own rate of 0 is left out, and so are its moments.
        """
        beat()
        gradients = self._gradients[number % len(self._gradients)]
        own = gradients[self._rows] if self._barrier else gradients
        for name, view in self._layout.views(own).items():
            if (gradient := weights[name].grad) is not None:
                view.copy_(gradient)
        if self._barrier:
            self._barrier()
        own_rates = dict.fromkeys(self._matrices, 0.0) | dict(own_rates or {})
        norms = self._weights.new_empty(len(self._own))
        for group in self._groups:
            gradient = _mean([gradients[row - self._first_row] for row in group])
            leader, *followers = (self._own.index(row) for row in group if row in self._own)
            norms[[leader, *followers]] = norm = gradient.dot(gradient).sqrt()
            scale = (max_norm / (norm + 1e-6)).clamp(max=1)
            for span, own_rate in self._layout.runs(rate, own_rates):
                if own_rate:
                    state = self._weights[leader, span], self._moments[leader, :, span]
                    self._step(*state, gradient[span], scale, own_rate, number)
            if self._matrices:
                flats = self._weights[leader], self._moments[leader, 0], gradient * scale
                views = list(map(self._layout.views, flats))
                for name in self._matrices:
                    muon_step(views[0][name], views[1][name], views[2][name], rate)
            for follower in followers:
                self._weights[follower] = self._weights[leader]
        return norms

    def target_weights(self) -> dict[str, torch.Tensor]:
        return self._layout.views(self._tensors["target_weights"])

    def follow(self, rate: float) -> None:
        """Moves the target weights that share of the way to the weights."""
        self._tensors["target_weights"].lerp_(self._weights, rate)

    def publish(self, history: Sequence[Mapping[str, torch.Tensor]]) -> dict[str, np.ndarray]:
        """Brings the results home from a GPU, and gives the means of the steps' statistics."""
        for name, home in self._home.items():
            if self._tensors[name] is not home:
                home.copy_(self._tensors[name])
        return {
            name: torch.stack([step[name] for step in history], 1).mean(1).cpu().numpy()
            for name in history[0]
        }


def _mean(rows: list[torch.Tensor]) -> torch.Tensor:
    if len(rows) == 1:
        return rows[0]
    total = rows[0] + rows[1]
    for row in rows[2:]:
        total += row
    return total.div_(len(rows))
