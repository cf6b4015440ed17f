"""Loads `FILE.py:Name` from a user's file, and keeps stored runs from importing files unasked."""

import functools
import hashlib
import importlib.util
import os
import shlex
import sys
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from substrates_rl import files
from substrates_rl.errors import InputError, unknown_name

Trust = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]


def is_reference(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def split_reference(reference: str) -> tuple[Path, str]:
    file, _, attribute = reference.rpartition(":")
    if not file or not attribute.isidentifier():
        raise InputError(f"{reference!r} must also name what to use from the file: FILE.py:Name.")
    return Path(file).expanduser().resolve(), attribute


def absolute_reference(reference: str) -> str:
    return "{}:{}".format(*split_reference(reference))


def load_reference(reference: str) -> Any:
    path, attribute = split_reference(reference)
    if not (path := files.shipped(path)).is_file():
        raise InputError(f"there is no file {path}, which {reference!r} names.")
    module = _import_file(path, files.sha256(path))
    if not hasattr(module, attribute):
        names = [name for name, value in vars(module).items() if callable(value)]
        raise unknown_name(f"name in {path.name}:", attribute, names)
    return getattr(module, attribute)


def fingerprints(references: Iterable[str]) -> dict[str, str]:
    """The sha256 of each user file among `references`, by path."""
    paths = [split_reference(name)[0] for name in references if is_reference(name)]
    return {str(path): files.sha256(files.shipped(path)) for path in paths}


def loaded_files() -> list[Path]:
    """The user's files that this process has imported, and the neighbours that they imported."""
    origins = {
        name: getattr(module, "__file__", None) for name, module in list(sys.modules.items())
    }
    own = {Path(origin) for name, origin in origins.items() if origin and name.startswith("_user_")}
    ours = ("substrates_rl", "encoders", "scenarios")
    neighbours = {
        Path(origin)
        for name, origin in origins.items()
        if isinstance(origin, str) and origin.endswith(".py") and name.partition(".")[0] not in ours
        for file in own
        if origin.startswith(str(file.parent / name.partition(".")[0]))
    }
    return sorted(path for path in own | neighbours if path.is_file())


def trusted_paths(trust: Trust) -> list[Path]:
    named = [trust] if isinstance(trust, str | os.PathLike) else trust
    paths = [Path(name).expanduser().resolve() for name in named]
    for path in paths:
        if not files.shipped(path).is_file():
            raise InputError(f"--trust names {path}, but there is no such file.")
    return paths


def trusted_reference(reference: str, recorded: Mapping[str, str], trust: Trust) -> str:
    """A stored reference, pointed at the file in `trust` that stands for it, even a moved one."""
    if not is_reference(reference):
        return reference
    path, attribute = split_reference(reference)
    hashes = {file: files.sha256(files.shipped(file)) for file in trusted_paths(trust)}
    unchanged = [file for file, digest in hashes.items() if digest == recorded.get(str(path))]
    edited = [file for file in hashes if file.name == path.name]
    if not unchanged and not edited:
        raise InputError(
            f"this run was built with {path}, and loading it runs that file's code. If you trust "
            f"it, add --trust {shlex.quote(str(path))} (in Python, trust=[{str(path)!r}])."
        )
    if not unchanged:
        warnings.warn(f"{edited[0]} has changed since the run was trained.", stacklevel=2)
    return f"{(unchanged or edited)[0]}:{attribute}"


@functools.cache
def _import_file(path: Path, digest: str) -> ModuleType:
    # A name of its own, so that a file called encoders.py shadows nothing.
    name = f"_user_{hashlib.sha256(bytes(path) + digest.encode()).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))  # It may import its neighbours.
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise InputError(f"importing {path} failed: {type(error).__name__}: {error}") from error
    return module
