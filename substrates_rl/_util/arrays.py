"""Arrays that grow."""

import numpy as np


def widened(array: np.ndarray, width: int) -> np.ndarray:
    """Returns `array` if its last axis has `width`, or else a copy with zeros for twice that."""
    if width <= array.shape[-1]:
        return array
    wider = np.zeros((*array.shape[:-1], 2 * width), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider
