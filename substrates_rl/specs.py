"""Plain types that describe arrays. Importing them does not load the engine."""

import math
from typing import NamedTuple

import numpy as np


class ArraySpec(NamedTuple):
    """The shape and the element type of an array."""

    shape: tuple[int, ...]
    dtype: np.dtype


def array_bytes(spec: ArraySpec) -> int:
    return math.prod(spec.shape) * spec.dtype.itemsize
