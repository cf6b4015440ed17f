"""The step of `StackedOptimiser` for a GPU: all networks at once, and no value is read back."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from substrates_rl.algorithms.optim.adam import BETA1, BETA2, EPSILON
from substrates_rl.algorithms.optim.muon import MOMENTUM, muon_direction
from substrates_rl.networks.layout import Layout
from substrates_rl.networks.rows import Rows, network_of


class BatchedStep:
    def __init__(
        self, layout: Layout, rows: Rows, matrices: Sequence[str], tensors: Mapping[str, Tensor]
    ) -> None:
        """Updates `tensors` in place: every row's weights, moments and steps."""
        self._layout, self._shards, self._matrices = layout, rows.shards, matrices
        self._tensors = tensors
        self._tensor = tensor = functools.partial(torch.tensor, device=tensors["weights"].device)
        networks = np.array(network_of(rows.groups))
        self._leaders = tensor([group[0] for group in rows.groups])
        self._networks = tensor(networks)
        self._members = tensor(networks == np.arange(len(rows.groups))[:, None]).float()
        names = np.repeat(np.arange(len(layout.shapes)), np.diff(layout.bounds))
        self._names = tensor(names)  # The weight that each element is part of.
        self._spans = torch.eye(len(layout.shapes), device=self._names.device)[self._names]
        self._is_adams = tensor([name not in matrices for name in layout.shapes])
        self._rates: tuple[list[float], Tensor] = [], tensor([])

    def __call__(self, gradients: Tensor, rates: list[float], max_norm: float) -> Tensor:
        """Takes gradients [row, size] and a rate for each weight. Returns the norms [row]."""
        if rates != self._rates[0]:  # A copy to the device waits for all earlier work.
            self._rates = rates, self._tensor(rates)
        nonzero = (gradients != 0).float() @ self._spans  # [row, weight]
        played = nonzero.view(len(nonzero) // self._shards, -1).any(1, keepdim=True)
        counted = self._members @ played.expand(-1, self._shards).reshape(-1, 1).float()
        gradient = (self._members @ gradients).div_(counted.clamp(min=1))  # [network, size]
        norms = gradient.norm(dim=1, keepdim=True)
        gradient.mul_((max_norm / (norms + 1e-6)).clamp(max=1))
        due_rates = self._rates[1] * (self._members @ nonzero > 0)  # [network, weight]

        state = {
            name: self._tensors[name][self._leaders] for name in ("weights", "moments", "steps")
        }
        weights, is_due = state["weights"], due_rates > 0
        mean, square = state["moments"].unbind(1)
        steps = state["steps"].add_(is_due).clamp(min=1).double()
        by_adam = is_due & self._is_adams
        factors = [
            is_due * torch.where(self._is_adams, 1 - BETA1, 1 - MOMENTUM),
            by_adam * (1 - BETA2),
            by_adam * due_rates / (1 - BETA1**steps).float(),
            (1 - BETA2**steps).float(),
        ]
        for_mean, for_square, rate, correction = torch.stack(factors)[..., self._names]
        mean.lerp_(gradient, for_mean)
        square.lerp_(gradient.square(), for_square)
        weights.addcdiv_(mean * rate, (square / correction).sqrt_().add_(EPSILON), value=-1)
        if self._matrices:
            views, steered = map(self._layout.views, (weights, gradient.lerp(mean, MOMENTUM)))
            for name, by_network in zip(self._layout.shapes, due_rates.unbind(1), strict=True):
                if name in self._matrices:
                    step = muon_direction(steered[name].flatten(2)) * by_network[:, None, None]
                    views[name].sub_(step.reshape(views[name].shape))
        for name, updated in state.items():
            torch.index_select(updated, 0, self._networks, out=self._tensors[name])
        return norms[self._networks, 0]
