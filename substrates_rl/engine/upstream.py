"""Imports Melting Pot's Python files under a private name.

That skips `meltingpot/__init__.py`, which imports TensorFlow, and leaves the name `meltingpot` to
a copy that the user has installed. The files also get a private `random`, so what they draw comes
from our seeds and the user's global stream is left alone.
"""

import contextlib
import functools
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import random
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from substrates_rl._util.private_packages import private_package


class _CurrentRandom(threading.local):
    """Stands in for the `random` module, and forwards to the stream of `drawing_from`."""

    def __init__(self) -> None:
        self.stream = random.Random(0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


_RANDOM = "_meltingpot_random"
_current_random = sys.modules[_RANDOM] = _CurrentRandom()  # type: ignore[assignment]


@contextlib.contextmanager
def drawing_from(stream: random.Random) -> Iterator[None]:
    previous, _current_random.stream = _current_random.stream, stream
    try:
        yield
    finally:
        _current_random.stream = previous


def import_upstream(root: Path, module: str, owner: str = "") -> ModuleType:
    """What `import meltingpot.<module>` would give, from the source tree at `root`.

    Each `owner` has a copy of its own, so that what it changes reaches no official substrate.
    """
    return importlib.import_module(f"{_private_package(root, owner)}.{module}")


@functools.cache
def redirect(root: Path, owner: str) -> Callable[[str], str]:
    """Renames the imports of a file that is written as if Melting Pot were installed."""
    return functools.partial(_renamed, _private_package(root, owner))


@functools.cache
def _private_package(root: Path, owner: str) -> str:
    name = f"_meltingpot_{hashlib.sha256(bytes(root) + owner.encode()).hexdigest()[:8]}"
    private_package(name, [root / "meltingpot"], functools.partial(_renamed, name))
    return name


def _renamed(package: str, name: str) -> str:
    first, dot, rest = name.partition(".")
    return _RANDOM if name == "random" else package + dot + rest if first == "meltingpot" else name
