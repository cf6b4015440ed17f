"""Keeps stored runs from importing files that the user did not name."""

import os
import shlex
import warnings
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import fingerprints
from substrates_rl.plugins.objects import as_reference, given_objects, has_no_file, only_class_named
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
    """Checks that the trusted files exist, and makes their paths absolute for other processes."""
    return [*_trusted_paths(trust), *(kind for kind in _as_list(trust) if isinstance(kind, type))]


def trusted(stored: Any, recorded: Mapping[str, str], trust: Trust) -> Any:
    """Returns stored plain data with each reference replaced by its match in `trust`."""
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
    """Finds a reference's match in `trust`: by content if possible, and otherwise by name."""
    path, attribute = split_reference(reference)
    offered = [
        as_reference(k) for k in _as_list(trust) if isinstance(k, type) and k.__name__ == attribute
    ]
    if has_no_file(reference):
        is_from_first_release = path.parent == path.parent.parent  # It has no hash in its path.
        if is_from_first_release and not offered and (only := only_class_named(attribute)):
            return only
        if not offered:
            raise InputError(
                f"this run was built with {attribute}, from Python and with no file. Give a class "
                f"as trust=[{attribute}], and a Policy in the config again."
            )
        if reference in offered or (is_from_first_release and len(offered) == 1):
            return reference if reference in offered else offered[0]
    named = [f"{file}:{attribute}" for file in _trusted_paths(trust)]
    for candidate in (*offered, *named):
        if recorded.get(str(path)) in fingerprints(candidate).values():
            return candidate
    alike = [file for file in named if split_reference(file)[0].name == path.name]
    namesakes = list(dict.fromkeys(offered + alike))
    namesakes = [name for name in namesakes if split_reference(name)[0] == path] or namesakes
    if not namesakes:
        raise InputError(
            f"this run was built with {path}, and loading it runs that file's code. If you trust "
            f"it, add --trust {shlex.quote(str(path))} (in Python, trust=[{str(path)!r}])."
        )
    if len(namesakes) > 1:
        raise InputError(
            f"this run was built with {reference}, and both {' and '.join(namesakes[:2])} could "
            "match it. Trust only the one that you mean."
        )
    changed = attribute if has_no_file(namesakes[0]) else split_reference(namesakes[0])[0]
    warnings.warn(f"{changed} has changed since the run was trained.", stacklevel=2)
    return namesakes[0]
