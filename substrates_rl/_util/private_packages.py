"""Imports a folder of Python files under another name, and renames what those files import."""

import builtins
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

Rename = Callable[[str], str]


def private_package(name: str, folders: Sequence[Path], rename: Rename) -> ModuleType:
    """Makes `name` a package of the files in `folders`, whose imports go through `rename`."""
    for earlier in [module for module in sys.modules if module.startswith(f"{name}.")]:
        del sys.modules[earlier]
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = list(map(str, folders))
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.renames[name] = rename
    return package


def redirected_builtins(rename: Rename) -> dict[str, Any]:
    """Returns a module's `__builtins__`, under which `import x` loads `rename("x")`."""

    def renaming_import(
        name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0
    ) -> Any:
        if level or (target := rename(name)) == name:
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(target, fromlist=fromlist or ["__name__"])
        return module if fromlist else sys.modules[rename(name.partition(".")[0])]

    return {**vars(builtins), "__import__": renaming_import}


class _Finder(importlib.abc.MetaPathFinder):
    def __init__(self) -> None:
        self.renames: dict[str, Rename] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] not in self.renames:
            return None
        spec = importlib.machinery.PathFinder.find_spec(fullname, path)
        if spec and spec.origin and spec.origin.endswith(".py"):
            spec.loader = _Loader(fullname, spec.origin)
        return spec


class _Loader(importlib.machinery.SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        rename = _FINDER.renames[self.name.partition(".")[0]]
        vars(module)["__builtins__"] = redirected_builtins(rename)
        super().exec_module(module)

    def path_stats(self, path: str) -> Mapping[str, Any]:
        if self.name.startswith("_user_"):  # Bytecode would miss an edit within the same second.
            raise OSError
        return super().path_stats(path)


_FINDER = _Finder()
