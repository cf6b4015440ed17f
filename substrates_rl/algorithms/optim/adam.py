"""One network's Adam step, on its flat vector of weights."""

import numpy as np
import torch

from encoders.kernels.simd import kernel

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-5
_Tensor = torch.Tensor


def adam_step_reference(
    weights: _Tensor, moments: _Tensor, gradient: _Tensor, scale: _Tensor, rate: float, step: int
) -> None:
    """Updates `weights` and `moments` [2, size] from `gradient * scale`. Steps start at 1."""
    gradient = gradient * scale
    mean = moments[0].lerp_(gradient, 1 - BETA1)
    square = moments[1].mul_(BETA2).addcmul_(gradient, gradient, value=1 - BETA2)
    spread = (square / (1 - BETA2**step)).sqrt_().add_(EPSILON)
    weights.addcdiv_(mean, spread, value=-rate / (1 - BETA1**step))


def adam_step(
    weights: _Tensor, moments: _Tensor, gradient: _Tensor, scale: _Tensor, rate: float, step: int
) -> None:
    arrays = weights.numpy(), *moments.numpy(), gradient.numpy()
    _step(*arrays, scale.item(), rate / (1 - BETA1**step), 1 / (1 - BETA2**step))


@kernel("void(f4[::1], f4[::1], f4[::1], f4[::1], f4, f4, f4)")
def _step(
    weights: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    gradient: np.ndarray,
    scale: float,
    rate: float,
    correction: float,
) -> None:
    zero, tiny = np.float32(0), np.float32(1e-30)
    for i in range(len(weights)):
        g = gradient[i] * scale
        m = mean[i] + np.float32(1 - BETA1) * (g - mean[i])
        v = np.float32(BETA2) * square[i] + np.float32(1 - BETA2) * g * g
        # A dead unit's moments decay into subnormal numbers, which many CPUs handle slowly.
        mean[i] = m if abs(m) > tiny else zero
        square[i] = v if v > tiny else zero
        weights[i] -= rate * m / (np.sqrt(v * correction) + np.float32(EPSILON))
