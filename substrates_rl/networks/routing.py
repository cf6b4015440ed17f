"""Runs one step of acting in which each seat uses its own row of the weights."""

import functools

import numpy as np
import torch

from substrates_rl.networks.network import Network
from substrates_rl.networks.step import Arrays, FusedStep, StepFunction, StepResult, bind_step


class RoutedStep:
    """Steps arrays [1, seat, ...]. A seat with a negative row gets zeros in every output."""

    def __init__(self, network: Network, weights: torch.Tensor) -> None:
        self._network, self._weights = network, weights
        self._features, self._actions = network.layout.shapes["policy.weight"]
        step = bind_step(network, weights)
        self._fused = step if isinstance(step, FusedStep) and step.takes_groups else None
        self._stacks: dict[tuple[int, ...], StepFunction] = {}  # By their rows.
        self._calls: list[tuple[np.ndarray, StepFunction]] = []  # Each one's seats, [stack, batch].

    def route(self, rows: np.ndarray) -> None:
        """Sets each seat's row, from `rows` [seat]."""
        seats = {row: np.flatnonzero(rows == row) for row in np.unique(rows[rows >= 0]).tolist()}
        if self._fused:
            bounds = np.cumsum([0, *map(len, seats.values())])
            groups = np.stack([list(seats), bounds[:-1], bounds[1:]], 1)
            order = np.concatenate(list(seats.values()))
            self._calls = [(order[None], functools.partial(self._fused, groups=groups))]
            return
        # Other encoders and cores need equal batches, so rows with about as many seats are stacked.
        by_size: dict[int, list[int]] = {}
        for row, members in seats.items():
            by_size.setdefault(len(members).bit_length() // 2, []).append(row)
        self._stacks = {
            stack: self._stacks.get(stack) or bind_step(self._network, self._weights[list(stack)])
            for stack in map(tuple, by_size.values())
        }
        self._calls = []
        for stack, step in self._stacks.items():
            batch = max(len(seats[row]) for row in stack)
            self._calls.append((np.stack([np.resize(seats[row], batch) for row in stack]), step))

    def __call__(
        self,
        observations: Arrays,
        tiles: Arrays,
        previous_action: np.ndarray,
        first: np.ndarray,
        state: list[np.ndarray],
    ) -> StepResult:
        logits, values, features = (
            np.zeros((*first.shape, *shape), np.float32)
            for shape in ([self._actions], [], [self._features])
        )
        new_state = list(map(np.zeros_like, state))
        for seats, step in self._calls:
            stack_logits, stack_values, stack_state, stack_features = step(
                {key: array[0].take(seats, 0) for key, array in observations.items()},
                tiles,
                previous_action[0].take(seats),
                first[0].take(seats),
                [leaf[0].take(seats, 0) for leaf in state],
            )
            logits[0, seats], values[0, seats] = stack_logits, stack_values
            features[0, seats] = stack_features
            for leaf, part in zip(new_state, stack_state, strict=True):
                leaf[0, seats] = part
        return logits, values, new_state, features
