"""Gives foreign code its own state of the global generators of Python, numpy and torch.

Policies in Melting Pot's shape take no seed, and neither do substrates' configs.
"""

import contextlib
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


class Generator(NamedTuple):
    get_state: Callable[[], Any]
    set_state: Callable[[Any], Any]
    seed: Callable[[int], Any]


def _generators() -> dict[str, Generator]:
    found = {
        "random": Generator(random.getstate, random.setstate, random.seed),
        "numpy": Generator(
            np.random.get_state, np.random.set_state, lambda s: np.random.seed(s % 2**32)
        ),
    }
    if torch := sys.modules.get("torch"):  # Code that uses it has imported it.
        on_gpus = torch.cuda.default_generators if torch.cuda.is_initialized() else ()
        for rng in (torch.default_generator, *on_gpus):
            found[f"torch {rng.device}"] = Generator(rng.get_state, rng.set_state, rng.manual_seed)
    return found


class GlobalStreams:
    """Streams that start from a seed, and continue from one `active()` block to the next."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self.states: dict[str, Any] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        """Puts these streams in place of the caller's, which are restored afterwards."""
        generators = _generators()
        outer = {name: generator.get_state() for name, generator in generators.items()}
        for name, generator in generators.items():
            if name in self.states:
                generator.set_state(self.states[name])
            else:
                generator.seed(self._seed)
        try:
            yield
        finally:
            for name, generator in generators.items():
                self.states[name] = generator.get_state()
                generator.set_state(outer[name])
