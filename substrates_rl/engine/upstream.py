"""Imports Melting Pot's Python files under a private name.

That skips `meltingpot/__init__.py`, which imports TensorFlow, and leaves the name `meltingpot` to
a copy that the user has installed. The files also get a private `random`, so what they draw comes
from our seeds and the user's global stream is left alone.
"""

import builtins
import contextlib
import functools
import hashlib
import importlib
import importlib.abc
import importlib.machinery
import random
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any


class _CurrentRandom(threading.local):
    """Stands in for the `random` module, and forwards to the stream of `drawing_from`."""

    def __init__(self) -> None:
        self.stream = random.Random(0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


_current_random = _CurrentRandom()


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
def importer(root: Path, owner: str) -> Callable[..., Any]:
    """An `__import__` for a file that is written as if Melting Pot were installed."""
    return functools.partial(_import, _private_package(root, owner))


@functools.cache
def _private_package(root: Path, owner: str) -> str:
    name = f"_meltingpot_{hashlib.sha256(bytes(root) + owner.encode()).hexdigest()[:8]}"
    package = ModuleType(name)
    package.__path__ = [str(root / "meltingpot")]
    sys.modules[name] = package
    sys.meta_path.insert(0, _Finder(name))
    return name


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self, package: str) -> None:
        self._package = package

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if not fullname.startswith(f"{self._package}."):
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec and spec.origin:
            spec.loader = _Loader(fullname, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        own_import = functools.partial(_import, self.name.partition(".")[0])
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": own_import}
        super().exec_module(module)


def _import(package: str, name: str, *args: Any, **kwargs: Any) -> Any:
    if name == "random":
        return _current_random
    first, dot, rest = name.partition(".")
    if first == "meltingpot":
        name = package + dot + rest
    return builtins.__import__(name, *args, **kwargs)
