"""Compiles with numba, and caches the result on disk where a folder is writable."""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from numba import njit


def cached_njit(*signature: str, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """As `njit(cache=True)`, but it warns where numba would fail for want of a cache folder."""

    def decorate(function: Callable[..., Any]) -> Any:
        return njit(*signature, cache=_can_cache(function), **options)(function)

    return decorate


def _can_cache(function: Callable[..., Any]) -> bool:
    try:
        njit(cache=True)(function)  # With no signature, this only looks for a folder.
    except RuntimeError:
        _warn_once()
        return False
    return True


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "neither the installation nor your home is writable, so each process compiles the kernels "
        "again and starts slowly. Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )
