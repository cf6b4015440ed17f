"""Finds the weights that have a nonzero gradient."""

import itertools

import numpy as np
import torch

from encoders.kernels.simd import kernel


def nonzero_spans_reference(rows: torch.Tensor, bounds: np.ndarray) -> np.ndarray:
    """Returns [row, span]: whether `rows` [row, size] is nonzero between each pair of `bounds`."""
    spans = itertools.pairwise(bounds.tolist())
    return torch.stack([rows[:, start:stop].any(1) for start, stop in spans], 1).numpy()


def nonzero_spans(rows: torch.Tensor, bounds: np.ndarray) -> np.ndarray:
    """Computes the same as the reference, but stops at each span's first nonzero."""
    return _scan(rows.numpy(), bounds)


@kernel("b1[:, ::1](f4[:, ::1], i8[::1])")
def _scan(rows: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    bits = rows.view(np.int32)  # Compared as integers, so that NaN counts under fast math too.
    found = np.zeros((len(rows), len(bounds) - 1), np.bool_)
    for row, span in np.ndindex(found.shape):
        for i in range(bounds[span], bounds[span + 1]):
            if bits[row, i] & 0x7FFFFFFF:
                found[row, span] = True
                break
    return found
