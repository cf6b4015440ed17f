"""Hashes live objects, such as policies, by all that decides what they do."""

import contextlib
import hashlib
import logging
import os
import sys
import sysconfig
import threading
import types
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl._util import files

_OUR_PACKAGES = ("substrates_rl", "encoders", "scenarios", "_meltingpot_")
_LIBRARY_FOLDERS = tuple(map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
_STATELESS = (type(threading.Lock()), type(threading.RLock()), logging.Logger)
_WEIGHT_SUFFIXES = {".pt", ".pth", ".ckpt", ".safetensors", ".onnx", ".pb", ".h5", ".keras", ".bin"}
_WEIGHT_SUFFIXES |= {".npy", ".npz", ".pkl", ".pickle", ".joblib", ".msgpack"}
_DATA_SUFFIXES = _WEIGHT_SUFFIXES | {".json", ".toml", ".yaml", ".yml", ".zip"}


def content_sha256(value: Any) -> str | None:
    """Hashes an object's state, the user's code behind it, and the weight files that they name.

    Installed code counts by its name. Returns None if some state cannot be read, such as a session
    of another framework or an open connection.
    """
    try:
        return _Hasher().of(value)
    except Exception:  # Taking an object apart runs its own code, which may refuse in any way.
        return None


class _Hasher:
    def __init__(self) -> None:
        self._sha256 = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}  # It holds the objects, so no id is reused.
        self._folders = {Path(): None}  # Where a relative path may start.

    def of(self, value: Any) -> str:
        self._add(value)
        return self._sha256.hexdigest()

    def _add(self, value: Any) -> None:
        if isinstance(value, str | os.PathLike) and not isinstance(value, type):
            self._write(value if isinstance(value, str) else os.fspath(value), *self._files(value))
        elif value is None or type(value) in (bool, int, float, complex, type(...)):
            self._write(value)
        elif isinstance(value, bytes | bytearray):
            self._write(hashlib.sha256(value).hexdigest())
        elif id(value) in self._seen:
            self._write("again", self._seen[id(value)][0])
        else:
            if type(value) not in (tuple, frozenset):  # Whether equal ones are shared is chance.
                self._seen[id(value)] = len(self._seen), value
            parts = list(self._parts(value))
            self._write(type(value).__name__, len(parts))
            for part in parts:
                self._add(part)

    def _write(self, *words: Any) -> None:
        self._sha256.update(repr(words).encode())

    def _parts(self, value: Any) -> Any:
        if type(value) in (list, tuple):
            return value
        if type(value) in (dict, types.MappingProxyType):
            return value.items()
        if isinstance(value, set | frozenset):
            return sorted(_Hasher().of(item) for item in value)
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, value.tobytes()
        if (torch := sys.modules.get("torch")) and isinstance(value, torch.Tensor):
            data = value.detach().cpu().reshape(-1).contiguous().view(torch.uint8)
            return str(value.dtype), tuple(value.shape), data.numpy()
        if isinstance(value, _STATELESS) or value is sys.stdout or value is sys.stderr:
            return ()
        if isinstance(value, staticmethod | classmethod):
            return [value.__func__]
        if isinstance(value, property):
            return value.fget, value.fset
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_names, value.co_consts
        if isinstance(value, type | types.FunctionType | types.ModuleType):
            return self._code_parts(value)
        if callable(value) and hasattr(value, "__wrapped__"):  # Such as `functools.cache`.
            return [value.__wrapped__]
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return [reduced]
        return [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]

    def _code_parts(self, value: Any) -> Any:
        if isinstance(value, types.FunctionType):
            closure = []
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):  # It is not filled yet.
                    closure.append(cell.cell_contents)
            if _is_installed(value.__globals__):
                return value.__module__, value.__qualname__, closure
            self._folders[Path(value.__code__.co_filename).parent] = None
            used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
            return value.__code__, value.__defaults__, value.__kwdefaults__, closure, used
        is_class = isinstance(value, type)
        home = sys.modules.get(value.__module__) if is_class else value
        if home and _is_installed(vars(home)):
            return home.__name__, value.__name__
        members = {
            name: member
            for name, member in vars(value).items()
            if not name.startswith(("__", "_abc_")) or isinstance(member, types.FunctionType)
            if not hasattr(member, "__get__") or hasattr(member, "__func__") or _has_code(member)
        }
        return (value.__name__, value.__bases__, members) if is_class else [members]

    def _files(self, name: Any) -> list[str]:
        """A policy may read its weights only when it first plays."""
        found: list[Path] = []
        for folder in self._folders:
            with contextlib.suppress(OSError, ValueError, RuntimeError):  # Most text is no path.
                path = folder / Path(name).expanduser()
                if path.suffix.lower() in _DATA_SUFFIXES and path.is_file():
                    found.append(path)
                elif Path(name).name and path.is_dir():
                    found += [x for x in path.iterdir() if x.suffix.lower() in _WEIGHT_SUFFIXES]
        return sorted({files.sha256(path) for path in found if path.is_file()})


def _has_code(member: Any) -> bool:
    """False for the descriptors that only stand for a slot or a tuple's field."""
    return isinstance(member, types.FunctionType | property) or hasattr(member, "__wrapped__")


def _is_installed(namespace: dict[str, Any]) -> bool:
    name, file = str(namespace.get("__name__")), namespace.get("__file__")
    if name.startswith("_user_") or name == "__main__":
        return False
    return not file or file.startswith(_LIBRARY_FOLDERS) or name.startswith(_OUR_PACKAGES)


def _names_in(code: types.CodeType) -> list[str]:
    inner = (const for const in code.co_consts if isinstance(const, types.CodeType))
    return [*code.co_names, *(name for const in inner for name in _names_in(const))]
