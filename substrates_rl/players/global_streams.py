"""Policies in Melting Pot's shape take no seed, so they draw from the global random streams."""

import contextlib
import random
import sys
from collections.abc import Iterator

import numpy as np


@contextlib.contextmanager
def seeded_globals(seed: int) -> Iterator[None]:
    """Seeds the streams of Python, numpy and torch, and restores them afterwards."""
    torch = sys.modules.get("torch")  # A policy that uses it has imported it.
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]) if torch else contextlib.nullcontext():
            random.seed(seed)
            np.random.seed(seed % 2**32)
            if torch:
                torch.default_generator.manual_seed(seed)
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
