"""Adam for a stack of rows, with one gradient norm and one state for each network.

The rows of a network start equal, and all take the step of their mean gradient, so sharing and
sharding need no other code path.

A weight whose gradient is all zero is skipped, as torch skips one whose gradient is None. In a
stack the two cannot be told apart: autograd gives zeros to a row that did not use a weight.
"""

from collections.abc import Callable, Mapping

import numpy as np
import torch

from substrates_rl.algorithms.optim.adam import adam_step, adam_step_reference
from substrates_rl.algorithms.optim.batched import BatchedStep
from substrates_rl.algorithms.optim.muon import muon_step
from substrates_rl.algorithms.optim.nonzero import nonzero_spans
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.networks.layout import Layout
from substrates_rl.networks.network import Network
from substrates_rl.networks.rows import Rows
from substrates_rl.runtime.heartbeat import beat
from substrates_rl.specs import ArraySpec

_BODY = ("encoders.", "mlp.", "core.")


def parameter_specs(rows: Rows, layout: Layout, has_targets: bool = False) -> dict[str, ArraySpec]:
    """Describes the shared arrays that hold all rows' weights and optimiser state."""
    count, size = len(rows), layout.size
    shapes: dict[str, tuple[int, ...]] = {"weights": (count, size), "moments": (count, 2, size)}
    if has_targets:
        shapes["target_weights"] = (count, size)
    if len(rows.groups) < count:
        shapes["gradients"] = (2, count, size)  # Double-buffered, so a step needs one barrier.
    specs = {name: ArraySpec(shape, np.dtype(np.float32)) for name, shape in shapes.items()}
    # Adam's bias correction needs the number of steps that each weight has taken.
    return specs | {"steps": ArraySpec((count, len(layout.shapes)), np.dtype(np.int64))}


class StackedOptimiser:
    """Updates `rows` of `parameters`. Other workers update the remaining rows."""

    def __init__(
        self,
        network: Network,
        parameters: SharedArrays,
        all_rows: Rows,
        rows: range,
        barrier: Callable[[], None],
        device: str = "cpu",
        muon: bool = False,
    ) -> None:
        """With `muon`, the matrices before the output layers are updated by Muon, not Adam."""
        self._hidden = [
            name
            for name in network.layout.trainable
            if name.startswith(_BODY) and len(network.layout.shapes[name]) > 1
        ]
        self._matrices = self._hidden if muon else []
        self._layout, self._shards, groups = network.layout, all_rows.shards, all_rows.groups
        factors = network.rate_factors()
        self._factors = np.array([factors.get(name, 1.0) for name in self._layout.shapes])
        self._row_ids, self._rows = rows, slice(rows.start, rows.stop)
        self._groups = [group for group in groups if set(group) & set(rows)]
        kept = [name for name in parameters.specs if name != "gradients"]
        self._counts = parameters["steps"][self._rows]
        self._home = {name: torch.from_numpy(parameters[name][self._rows]) for name in kept}
        self._tensors = {name: tensor.to(device) for name, tensor in self._home.items()}
        self._weights, self._moments = self._tensors["weights"], self._tensors["moments"]
        self._step = adam_step if network.settings.fast_path else adam_step_reference
        self._batched = None
        if device != "cpu":  # One worker then has all the rows.
            self._batched = BatchedStep(self._layout, all_rows, self._matrices, self._tensors)
        # Gradients go through shared memory only if a network may be split across workers.
        total = len(parameters["weights"])
        self._barrier = barrier if len(groups) < total and len(rows) < total else None
        if self._barrier:
            self._gradients, self._first_row = torch.from_numpy(parameters["gradients"]), 0
        else:
            self._gradients, self._first_row = torch.zeros_like(self._weights)[None], rows.start
        self._views = self._layout.views(self._weights)
        self._gradient_views = [
            self._layout.views(buffer[self._rows] if self._barrier else buffer)
            for buffer in self._gradients
        ]

    def weights(self) -> dict[str, torch.Tensor]:
        """Returns this worker's rows, as leaf tensors for autograd."""
        views = dict(self._views)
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
        """Takes one gradient step.

        Args:
            weights: From `weights()`, after a backward pass.
            rate: The learning rate.
            max_norm: Each network's gradient is clipped to this norm.
            number: Counts the calls, and is the same in all workers.
            own_rates: Learning rates for single weights. A weight with a rate of 0 is skipped.

        Returns:
            The gradient norms before clipping, [row].
        """
        beat()
        gradients = self._gradients[number % len(self._gradients)]
        for name, view in self._gradient_views[number % len(self._gradients)].items():
            if (gradient := weights[name].grad) is None:
                view.zero_()
            else:
                view.copy_(gradient)
        if self._barrier:
            self._barrier()
        rates = np.array([(own_rates or {}).get(name, rate) for name in self._layout.shapes])
        rates = rates * self._factors
        if self._batched:
            return self._batched(gradients, rates.tolist(), max_norm)
        has_gradient = nonzero_spans(gradients, self._layout.bounds)  # [row, weight]
        norms = self._weights.new_zeros(len(self._row_ids))
        for group in self._groups:
            rows = [row - self._first_row for row in group]
            # Agents that sat out do not count in the mean.
            agents = has_gradient[rows].reshape(len(rows) // self._shards, -1).any(1).sum()
            if not agents:
                continue
            gradient = _mean([gradients[row] for row in rows], int(agents) * self._shards)
            leader, *followers = (self._row_ids.index(row) for row in group if row in self._row_ids)
            norms[[leader, *followers]] = norm = gradient.dot(gradient).sqrt()
            scale = (max_norm / (norm + 1e-6)).clamp(max=1)
            self._apply(leader, gradient, scale, rates * has_gradient[rows].any(0))
            for follower in followers:
                self._weights[follower] = self._weights[leader]
        return norms

    def _apply(
        self, row: int, gradient: torch.Tensor, scale: torch.Tensor, rates: np.ndarray
    ) -> None:
        """Steps one row. `rates` [weight] is 0 for the weights to skip."""
        self._counts[row] += rates > 0
        by_name = dict(zip(self._layout.shapes, rates.tolist(), strict=True))
        by_adam = [0 if name in self._matrices else rate for name, rate in by_name.items()]
        for span, (rate, count) in self._layout.runs(
            zip(by_adam, self._counts[row].tolist(), strict=True)
        ):
            if rate:
                state = self._weights[row, span], self._moments[row, :, span]
                self._step(*state, gradient[span], scale, rate, count)
        if self._matrices:
            flats = self._weights[row], self._moments[row, 0], gradient * scale
            weights, momenta, gradients = map(self._layout.views, flats)
            for name in filter(by_name.get, self._matrices):
                muon_step(weights[name], momenta[name], gradients[name], by_name[name])

    def decay(self, amounts: torch.Tensor) -> None:
        """Shrinks the hidden layers' matrices by the factor exp(-amount), with `amounts` [row]."""
        for name, factor in zip(self._layout.shapes, self._factors.tolist(), strict=True):
            if name in self._hidden:
                view = self._views[name]
                view.mul_((-factor * amounts).exp().view(-1, *[1] * (view.ndim - 1)))

    def target_weights(self) -> dict[str, torch.Tensor]:
        return self._layout.views(self._tensors["target_weights"])

    def follow(self, rate: float) -> None:
        """Moves the target weights a fraction `rate` towards the weights (Polyak averaging)."""
        self._tensors["target_weights"].lerp_(self._weights, rate)

    def publish(self) -> None:
        """Copies the weights and the optimiser's state from a GPU back to shared memory."""
        for name, home in self._home.items():
            if self._tensors[name] is not home:
                home.copy_(self._tensors[name])


def _mean(rows: list[torch.Tensor], count: int) -> torch.Tensor:
    if len(rows) == 1:
        return rows[0]
    total = rows[0] + rows[1]
    for row in rows[2:]:
        total += row
    return total.div_(count)
