"""Calls a user's config code so that its random draws follow a seed, whatever their source."""

import os
import pickle
import random
import sys
import threading
import types
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple, TypeVar
from unittest import mock

from substrates_rl._util.global_streams import GlobalStreams

T = TypeVar("T")
_SYSTEM_BYTES, _SEED_GENERATOR = os.urandom, random.Random.seed
_ONE_AT_A_TIME = threading.RLock()
USER_MODULES = ("_user_", "_meltingpot_")


class Call(NamedTuple, Generic[T]):
    result: T
    moved: dict[str, Any]  # The final states of the global generators that the call used.
    took_entropy: bool  # It made an unseeded generator, or read the system's.


def call_seeded(function: Callable[[], T], seed: int) -> Call[T]:
    """Seeds the global generators and the system's entropy for one call."""
    streams, entropy = GlobalStreams(seed), random.Random(f"entropy {seed}")
    with streams.active():
        untouched = entropy.getstate()
    before = {name: _as_bytes(state) for name, state in streams.states.items()}
    # numpy, `secrets` and SystemRandom all get their entropy through `random._urandom`.
    seed_global = types.MethodType(_seed, vars(random)["_inst"])
    with (
        _ONE_AT_A_TIME,
        streams.active(),
        mock.patch.multiple(random, _urandom=_urandom, seed=seed_global),
        mock.patch.object(random.Random, "seed", _seed),
        mock.patch.object(os, "urandom", _urandom),
    ):
        result = function()
    moved = {name: x for name, x in streams.states.items() if _as_bytes(x) != before[name]}
    return Call(result, moved, entropy.getstate() != untouched)


def equal_states(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the states that two calls both ended in."""
    return {n: x for n, x in first.items() if n in second and _as_bytes(x) == _as_bytes(second[n])}


def _urandom(count: int) -> bytes:
    return entropy.randbytes(count) if (entropy := _entropy()) else _SYSTEM_BYTES(count)


def _seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
    entropy = _entropy() if a is None else None
    _SEED_GENERATOR(generator, entropy.getrandbits(128) if entropy else a, version)


def _entropy() -> random.Random | None:
    """Returns the enclosing `call_seeded`'s entropy; None in other threads and library imports."""
    frame: types.FrameType | None = sys._getframe()
    while frame and frame.f_code is not call_seeded.__code__:
        is_import = frame.f_code.co_name == "<module>"
        if is_import and not str(frame.f_globals.get("__name__")).startswith(USER_MODULES):
            return None
        frame = frame.f_back
    return frame.f_locals["entropy"] if frame else None


def _as_bytes(state: Any) -> bytes:
    return state.numpy().tobytes() if hasattr(state, "numpy") else pickle.dumps(state)
