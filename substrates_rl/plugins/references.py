"""The text that names a plug-in in a config: a built-in NAME, or `FILE.py:Name`."""

import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from substrates_rl.errors import InputError, unknown_name


def is_reference(name: str) -> bool:
    return ".py:" in name or name.endswith(".py")


def split_reference(reference: str) -> tuple[Path, str]:
    file, _, attribute = reference.rpartition(":")
    if not file or not attribute.isidentifier():
        raise InputError(f"{reference!r} must also name what to use from the file: FILE.py:Name.")
    return Path(file).expanduser().resolve(), attribute


def absolute_reference(reference: str) -> str:
    return "{}:{}".format(*split_reference(reference))


def short_name(name: str) -> str:
    return name.rpartition(":")[2]


def canonical_name(kind: str, name: str, built_in: Iterable[str]) -> str:
    if is_reference(name):
        return absolute_reference(name)
    if name.strip().lower() not in built_in:
        raise unknown_name(kind, name, built_in, "Your own is FILE.py:Class.")
    return name.strip().lower()


def references_in(value: Any) -> Iterator[str]:
    if isinstance(value, str) and is_reference(value):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from references_in(item)


def substrate_reference(name: Any) -> Any:
    """Appends `:get_config` to a bare FILE.py, since all Melting Pot configs use that name."""
    name = os.fspath(name) if isinstance(name, os.PathLike) else name
    return f"{name}:get_config" if isinstance(name, str) and name.endswith(".py") else name


def substrate_label(name: str) -> str:
    """Returns a substrate's name, or the stem of a user's file, which is the same if it moves."""
    return split_reference(name)[0].stem if is_reference(name) else name


def without_folder(value: Any) -> Any:
    """Strips the folders from references, so that a moved file compares equal."""
    if isinstance(value, list):
        return list(map(without_folder, value))
    return Path(value).name if isinstance(value, str) and is_reference(value) else value


def as_text(value: Any) -> str:
    value = without_folder(value)
    return "+".join(map(as_text, value)) if isinstance(value, list) else str(value)


def with_parent(value: Any) -> str:
    """As `as_text`, but a file keeps the name of its folder."""
    if isinstance(value, list):
        return "+".join(map(with_parent, value))
    is_file = isinstance(value, str) and is_reference(value)
    return "/".join(Path(value).parts[-2:]) if is_file else str(value)
