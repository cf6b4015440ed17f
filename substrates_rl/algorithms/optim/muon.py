"""Muon (Jordan et al., 2024): updates a matrix with its orthogonalised momentum.

The update's singular values are near 1, so rare directions, such as those of a rarely seen tile,
are learned as fast as common ones.
"""

import math

import torch

MOMENTUM = 0.9
_ITERATIONS = 5
_COEFFICIENTS = 3.4445, -4.7750, 2.0315  # Of the Newton-Schulz polynomial.
_STEP_SIZE = 0.2  # A step's root mean square divided by the learning rate; close to Adam's.


def orthogonalised(matrix: torch.Tensor) -> torch.Tensor:
    """Keeps the singular vectors, and maps all but the smallest singular values into 0.7..1.2.

    It takes one matrix, or a stack of them.
    """
    if matrix.shape[-2] > matrix.shape[-1]:
        return orthogonalised(matrix.mT).mT
    x, (a, b, c) = matrix / (matrix.norm(dim=(-2, -1), keepdim=True) + 1e-12), _COEFFICIENTS
    add_product = torch.addmm if x.ndim == 2 else torch.baddbmm
    for _ in range(_ITERATIONS):
        gram = x @ x.mT
        x = add_product(x, add_product(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


def muon_direction(steered: torch.Tensor) -> torch.Tensor:
    """Returns the step for a learning rate of 1, from Nesterov's momentum [..., output, rest]."""
    return orthogonalised(steered) * (_STEP_SIZE * math.sqrt(max(steered.shape[-2:])))


def muon_step(
    weight: torch.Tensor, momentum: torch.Tensor, gradient: torch.Tensor, rate: float
) -> None:
    """Updates `weight` and `momentum` in place. A convolution is flattened to [output, rest]."""
    momentum.lerp_(gradient, 1 - MOMENTUM)
    # A dead unit's momentum would decay into subnormal numbers, which many CPUs handle slowly.
    momentum.masked_fill_(momentum.abs() < 1e-15, 0)
    step = muon_direction(gradient.lerp(momentum, MOMENTUM).flatten(1))
    weight.sub_(step.reshape(weight.shape), alpha=rate)
