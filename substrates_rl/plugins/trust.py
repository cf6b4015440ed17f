"""Keeps stored runs from importing files that the user did not name."""

import os
import shlex
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError
from substrates_rl.plugins.objects import NO_FILE, as_reference, given_objects
from substrates_rl.plugins.references import is_reference, split_reference

_Trusted = str | os.PathLike[str] | type
Trust = _Trusted | Iterable[_Trusted]


def _trusted_paths(trust: Trust) -> list[Path]:
    paths = [Path(n).expanduser().resolve() for n in _as_list(trust) if not isinstance(n, type)]
    for path in paths:
        if not files.shipped(path).is_file():
            raise InputError(f"--trust names {path}, but there is no such file.")
    return paths


def checked_trust(trust: Trust) -> list[_Trusted]:
    """With paths that mean the same in any process."""
    return [*_trusted_paths(trust), *(kind for kind in _as_list(trust) if isinstance(kind, type))]


def trusted(stored: Any, recorded: Mapping[str, str], trust: Trust) -> Any:
    """Stored plain data, with each reference pointed at what in `trust` stands for it."""
    if isinstance(stored, Mapping):
        return {key: trusted(item, recorded, trust) for key, item in stored.items()}
    if isinstance(stored, list | tuple):
        return [trusted(item, recorded, trust) for item in stored]
    if isinstance(stored, str) and is_reference(stored) and not given_objects(stored):
        return _trusted_reference(stored, recorded, trust)
    return stored


def _as_list(trust: Trust) -> list[_Trusted]:
    return [trust] if isinstance(trust, str | os.PathLike | type) else list(trust)


def _trusted_reference(reference: str, recorded: Mapping[str, str], trust: Trust) -> str:
    """The file may have moved."""
    path, attribute = split_reference(reference)
    for kind in _as_list(trust):
        if isinstance(kind, type) and kind.__name__ == attribute:
            return as_reference(kind)
    if str(path) == NO_FILE:
        raise InputError(
            f"this run was built with {attribute}, from Python and with no file. Give a class as "
            f"trust=[{attribute}], and a Policy in the config again."
        )
    hashes = {file: files.sha256(files.shipped(file)) for file in _trusted_paths(trust)}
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
