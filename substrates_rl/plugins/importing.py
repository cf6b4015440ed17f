"""Imports a user's file under a private name, so that files of one name never collide."""

import functools
import hashlib
import importlib.util
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType

from substrates_rl._util import files
from substrates_rl._util.private_packages import private_package, redirected_builtins
from substrates_rl.errors import InputError
from substrates_rl.plugins.neighbours import imported_neighbours, module_file

Redirect = Callable[[str], str]  # Maps the name in an import statement to the module to load.
_LOADED: set[Path] = set()
_FOLDERS: list[Path] = []  # Those that were added to `sys.path`.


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
    own = [path, *imported_neighbours(path)]
    _LOADED.update(own)
    hashes = " ".join(files.sha256(files.shipped(file)) for file in own)
    name = f"_user_{hashlib.sha256(bytes(path) + hashes.encode()).hexdigest()[:12]}"
    if again or name not in sys.modules:
        _run(files.shipped(path), name, redirect)
    return sys.modules[name]


def _run(path: Path, name: str, redirect: Redirect | None) -> None:
    folder = path.parent
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    if folder not in _FOLDERS:
        _FOLDERS.append(folder)
    rename = functools.partial(_neighbour_name, folder, f"{name}_beside", redirect)
    private_package(f"{name}_beside", [folder], rename)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # With this parent, `from . import x` finds a neighbour.
    module.__spec__, module.__package__ = None, f"{name}_beside"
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


def _neighbour_name(folder: Path, package: str, redirect: Redirect | None, name: str) -> str:
    """Maps a neighbour to its private name, unless the user's script has imported that file."""
    top = name.partition(".")[0]
    if file := module_file(folder, top):
        found = sys.modules.get(top) or importlib.util.find_spec(top)
        origin = Path(getattr(found, "__file__", None) or getattr(found, "origin", None) or "/")
        home = origin.parent.parent if origin.name == "__init__.py" else origin.parent
        is_installed = found and home.resolve() not in _FOLDERS  # It precedes ours on `sys.path`.
        if not is_installed and not (top in sys.modules and origin.resolve() == file):
            return f"{package}.{name}"
    return redirect(name) if redirect else name
