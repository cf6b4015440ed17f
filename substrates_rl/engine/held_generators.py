"""Finds the generators that a user's file holds, and makes their draws follow a seed."""

import contextlib
import gc
import hashlib
import logging
import random
import sys
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from substrates_rl._util import global_streams
from substrates_rl.engine.changes import as_plain
from substrates_rl.engine.seeded_calls import USER_MODULES


class Generator(global_streams.Generator):
    def fingerprint(self) -> bytes:
        return hashlib.sha256(repr(as_plain(self.get_state())).encode()).digest()


def global_generators() -> list[Generator]:
    return list(filter(None, map(_as_generator, _global_instances())))


def held_generators(roots: Iterable[Any], user_files: Collection[Path]) -> list[Generator]:
    """Returns all but the global generators that `roots` lead to, however they are held."""
    found, waiting = [], list(roots)
    seen = {id(value) for value in (*waiting, *_global_instances())}
    for value in waiting:
        if generator := _as_generator(value):
            found.append(generator)
        elif not _leads_into_a_library(value, user_files):
            new = {id(item): item for item in gc.get_referents(value) if id(item) not in seen}
            seen.update(new)
            waiting += new.values()
    return found


@contextlib.contextmanager
def following(seed: int, generators: Collection[Generator]) -> Iterator[None]:
    """Seeds each generator from its state and `seed`, and puts that state back afterwards."""
    before = [(generator.get_state(), generator.fingerprint()) for generator in generators]
    for generator, (_, fingerprint) in zip(generators, before, strict=True):
        generator.seed(random.Random(f"{seed} {fingerprint.hex()}").getrandbits(63))
    try:
        yield
    finally:
        for generator, (state, _) in zip(generators, before, strict=True):
            generator.set_state(state)


def _global_instances() -> list[Any]:
    torch = sys.modules.get("torch")
    instances = [vars(random)["_inst"], vars(np.random.mtrand)["_rand"]]
    return [*instances, torch.default_generator] if torch else instances


def _as_generator(value: Any) -> Generator | None:
    kind = type(value)
    if issubclass(kind, random.Random) and not issubclass(kind, random.SystemRandom):
        return Generator(value.getstate, value.setstate, value.seed)
    if issubclass(kind, np.random.RandomState):
        seed = value._bit_generator.__init__
        return Generator(lambda: value.get_state(legacy=False), value.set_state, seed)
    if issubclass(kind, np.random.BitGenerator):  # What a numpy `Generator` draws from.
        return Generator(lambda: value.state, lambda x: setattr(value, "state", x), value.__init__)
    if (torch := sys.modules.get("torch")) and torch.Generator in kind.__mro__:
        return Generator(value.get_state, value.set_state, value.manual_seed)
    return None


def _leads_into_a_library(value: Any, user_files: Collection[Path]) -> bool:
    kind = type(value)
    if issubclass(kind, type | ModuleType):
        name = value.__module__ if issubclass(kind, type) else value.__name__
    elif kind is dict and "__spec__" in value:  # A function's globals.
        name = value.get("__name__")
    else:
        return issubclass(kind, logging.Logger)
    file = getattr(sys.modules.get(name), "__file__", None)
    return not (str(name).startswith(USER_MODULES) or (file and Path(file) in user_files))
