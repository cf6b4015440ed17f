"""Hashes a class by its code, for classes that have no file or that share one with a script."""

import hashlib
import re
import types
from typing import Any

_IGNORED = {"__dict__", "__weakref__", "__module__", "__doc__", "__firstlineno__", "__slotnames__"}


def code_sha256(kind: type | types.FunctionType) -> str:
    """Hashes a class, and the constants, functions and classes of its module that it uses."""
    return hashlib.sha256(repr(_describe(kind, kind.__module__, set())).encode()).hexdigest()


def _describe(value: Any, module: str, seen: set[int]) -> Any:
    def all_of(*parts: Any) -> list[Any]:
        return [_describe(part, module, seen) for part in parts]

    if isinstance(value, staticmethod | classmethod | property):
        return all_of(value.fget if isinstance(value, property) else value.__func__)
    if isinstance(value, types.CodeType):
        return value.co_code, value.co_names, all_of(*value.co_consts)
    if isinstance(value, types.ModuleType):
        return value.__name__
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    if not isinstance(value, type | types.FunctionType):
        return re.sub(r" at 0x[0-9a-f]+", "", repr(value))
    if value.__module__ != module or id(value) in seen:
        return value.__name__
    seen.add(id(value))
    if isinstance(value, type):
        members = {name: member for name, member in vars(value).items() if name not in _IGNORED}
        return list(members), all_of(*value.__bases__, *members.values())
    closure = [
        cell.cell_contents for cell in value.__closure__ or () if "empty" not in repr(cell)[-7:]
    ]
    used = (value.__globals__.get(name) for name in value.__code__.co_names)
    constants = [
        item for item in used if isinstance(item, int | float | str | tuple) or callable(item)
    ]
    return all_of(value.__code__, value.__defaults__, value.__kwdefaults__, *closure, *constants)
