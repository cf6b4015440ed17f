"""The speed that this machine would reach on a job if only unavoidable work took time."""

import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from encoders.kernels.affine import product
from substrates_rl.planning.resolve import ResolvedConfig
from substrates_rl.runtime.resources import usable_cores

_EPISODES, _SIDE = 5, 512


class Limit(NamedTuple):
    engine_seconds: float  # For an agent step, as is the next.
    operations: float
    operations_per_second: float  # Of one core.

    @property
    def speed(self) -> float:
        return usable_cores() / (self.engine_seconds + self.operations / self.operations_per_second)


def measure_limit(resolved: ResolvedConfig) -> Limit:
    return Limit(_engine_seconds(resolved), _operations(resolved), _matrix_product_rate())


def _engine_seconds(resolved: ResolvedConfig) -> float:
    """Whole episodes of random play, with resets, and with no observation but the rewards."""
    level, generator = (
        resolved.network.adapter.substrate.level(resolved.seating.agent_roles),
        np.random.default_rng(0),
    )
    actions = generator.integers(resolved.network.actions, size=(10_000, resolved.seating.agents))
    start, steps = time.perf_counter(), 0
    for seed in range(_EPISODES):
        level.reset(seed)
        steps += next(count for count, row in enumerate(actions, 1) if level.step(row))
    return (time.perf_counter() - start) / steps / resolved.seating.agents


def _operations(resolved: ResolvedConfig) -> float:
    """The dense layers' products and the lookup's additions: once to act, and in every epoch."""
    shapes, epochs = resolved.network.layout.shapes, resolved.config.ppo.epochs
    dense = sum(shape.numel() for shape in shapes.values() if len(shape) == 2)
    view = resolved.network.views["RGB"]
    windows = (view.rows - WINDOW + 1) * (view.columns - WINDOW + 1)
    additions = windows * WINDOW**2 * OUTPUT_CHANNELS
    return 2 * dense * (1 + 3 * epochs) + additions * (1 + 2 * epochs)


def _matrix_product_rate() -> float:
    """The best of torch's product and ours, on matrices that suit them."""
    torch.set_num_threads(1)
    matrix, fastest = torch.randn(1, _SIDE, _SIDE), np.inf
    products: list[Callable[..., torch.Tensor]] = [torch.bmm, product]
    for multiply in products * 20:
        start = time.perf_counter()
        multiply(matrix, matrix)
        fastest = min(fastest, time.perf_counter() - start)
    return 2 * _SIDE**3 / fastest
