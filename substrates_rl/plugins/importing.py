"""Imports a user's file under a private name, so that files of one name never collide."""

import functools
import hashlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType

from substrates_rl._util import files
from substrates_rl._util.private_packages import private_package, redirected_builtins
from substrates_rl.errors import InputError
from substrates_rl.plugins.neighbours import (
    Neighbourhood,
    add_to_search_path,
    library_at,
    neighbourhood,
)

Redirect = Callable[[str], str]  # Maps the name in an import statement to the module to load.
_LOADED: set[Path] = set()


def add_companions(paths: Iterable[Path]) -> None:
    """Adds files that must be sent to a cluster with the user's Python files."""
    _LOADED.update(paths)


def loaded_files() -> list[Path]:
    """Returns the user's files that this process has imported, and all that they need."""
    return sorted(path for path in _LOADED if path.is_file())


def import_file(path: Path, redirect: Redirect | None = None, again: bool = False) -> ModuleType:
    """Imports a user's file. It runs again only if it or a neighbour changed, or with `again`.

    Raises:
        InputError: If running the file raises.
    """
    around = neighbourhood(path)
    sources = [path, *around.files]
    _LOADED.update(sources)
    hashes = " ".join(files.sha256(files.shipped(file)) for file in sources)
    name = f"_user_{hashlib.sha256(bytes(path) + hashes.encode()).hexdigest()[:12]}"
    if again or name not in sys.modules:
        _run(path, around, name, redirect)
    return sys.modules[name]


def _run(path: Path, around: Neighbourhood, name: str, redirect: Redirect | None) -> None:
    package, folders = f"{name}_beside", path.parent.relative_to(around.root).parts
    add_to_search_path(files.shipped(path).parent)
    rename = functools.partial(_renamed, _private_names(path, around, package), redirect)
    path = files.shipped(path)
    private_package(package, [path.parents[len(folders)]], rename)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # With this parent, `from . import x` finds a neighbour.
    module.__spec__, module.__package__ = None, ".".join([package, *folders])
    vars(module)["__builtins__"] = redirected_builtins(rename)
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
        line = f" (line {frames[-1].lineno})" if frames else ""
        cause = re.sub(r"_meltingpot_[0-9a-f]+", "meltingpot", f"{type(error).__name__}: {error}")
        fix = " Install it, or remove that import." * isinstance(error, ModuleNotFoundError)
        raise InputError(f"importing {path} failed{line}: {cause.rstrip('.')}.{fix}") from error


def _private_names(path: Path, around: Neighbourhood, package: str) -> dict[str, str]:
    """Names the neighbours, but for those that a library hides or the user's script imported."""
    names = {}
    for top, home in around.homes.items():
        script_has = sys.modules.get(top)
        places = [getattr(script_has, "__file__", None), *getattr(script_has, "__path__", ())]
        is_imported = any(Path(p).resolve().with_suffix("") == home / top for p in places if p)
        if not is_imported and not (home == path.parent and library_at(top)):
            names[top] = ".".join([package, *home.relative_to(around.root).parts, top])
    return names


def _renamed(private_names: Mapping[str, str], redirect: Redirect | None, name: str) -> str:
    top, dot, rest = name.partition(".")
    if top in private_names:
        return private_names[top] + dot + rest
    return redirect(name) if redirect else name
