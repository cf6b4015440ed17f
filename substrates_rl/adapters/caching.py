"""Compiles the adapters' kernels. `encoders.kernels.caching` would import torch."""

from collections.abc import Callable
from typing import Any

from numba import njit


def cached_njit(function: Callable[..., Any]) -> Any:
    """Compiles on first call, and caches the result on disk where a folder is writable."""
    try:
        return njit(function, cache=True, error_model="numpy")
    except RuntimeError:  # No cache folder. These kernels compile too quickly to need a warning.
        return njit(function, error_model="numpy")
