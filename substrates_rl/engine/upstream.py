"""Imports Melting Pot's Python files under a private name.

That skips `meltingpot/__init__.py`, which imports TensorFlow, and leaves the name `meltingpot` to
a copy that the user has installed. Official substrates and bots also get a private `random`, which
draws from our seeds and leaves the user's global stream alone.
"""

import contextlib
import functools
import hashlib
import importlib
import random
import re
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from substrates_rl._util import files
from substrates_rl._util.private_packages import private_package
from substrates_rl.engine.stand_ins import stand_in_for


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
    """Returns what `import meltingpot.<module>` would give, from the source tree at `root`.

    Each `owner`, a user's file, has its own copy, so its changes reach no official substrate.
    """
    return importlib.import_module(redirect(root, owner)(f"meltingpot.{module}"))


@functools.cache
def redirect(root: Path, owner: str) -> Callable[[str], str]:
    """Renames the imports of a file that is written as if Melting Pot were installed."""
    return functools.partial(_renamed, new_copy(root, owner), not owner)


def new_copy(root: Path, owner: str) -> str:
    """Drops the modules that `owner` has imported, and returns the name of its package."""
    name = f"_meltingpot_{hashlib.sha256(bytes(root) + owner.encode()).hexdigest()[:8]}"
    # Before release 2.2, the Python files were in meltingpot/python.
    folders = [root / "meltingpot", root / "meltingpot/python"]
    package = private_package(name, folders, functools.partial(_renamed_within, name, not owner))
    vars(package).update(python=package, __getattr__=functools.partial(_front_module, name))
    return name


def tree_around(file: Path) -> Path | None:
    """Returns the root of the Melting Pot source tree, such as a fork, that holds `file`."""
    marker = "meltingpot/lua/modules/api_factory.lua"
    return next((root for root in file.parents if files.shipped(root / marker).is_file()), None)


def _front_module(package: str, name: str) -> ModuleType:
    """Imports on first use what `meltingpot/__init__.py` would have."""
    if name not in ("bot", "scenario", "substrate"):
        raise AttributeError(f"module 'meltingpot' has no attribute {name!r}")
    return importlib.import_module(f"{package}.{name}")


def _renamed_within(package: str, has_private_random: bool, name: str) -> str:
    """Renames the imports of Melting Pot's own files."""
    return stand_in_for(name) or _renamed(package, has_private_random, name)


def _renamed(package: str, has_private_random: bool, name: str) -> str:
    if name == "random" and has_private_random:
        return _RANDOM
    return re.sub(r"^meltingpot(\.python)?(?=\.|$)", package, name)
