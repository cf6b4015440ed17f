"""Finds a user's file's neighbours: the modules that it imports from its folder or its package."""

import ast
import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from substrates_rl._util import files

_NEVER_NEIGHBOURS = ("substrates_rl", "encoders", "scenarios", "meltingpot")
_USERS_FOLDERS: set[Path] = set()  # Those on `sys.path` that hold a user's file.


class Neighbourhood(NamedTuple):
    files: list[Path]  # Without the file itself.
    homes: dict[str, Path]  # For each top-level name that leads to them, the folder that holds it.
    root: Path  # The highest folder that an import starts from.


def imported_neighbours(path: Path) -> list[Path]:
    """Returns the neighbours that a file imports, directly or indirectly. It runs no code."""
    return neighbourhood(path).files


def neighbourhood(path: Path) -> Neighbourhood:
    """Follows a file's imports. A copy works if it keeps the files' paths relative to `root`."""
    found, homes, root = [path], dict[str, Path](), path.parent
    for file in found:
        for level, names in _imports(file):
            if level:
                home = file.parents[min(level, len(file.parents)) - 1]
                is_module = files.shipped(home / names[-1]).is_dir() or _module_file(
                    home, names[-1]
                )
                if len(names) == 1 and not is_module:  # So the package's `__init__.py` defines it.
                    home, names = home.parent, [home.name]
            elif named_home := homes.get(names[0]) or _home_of(names, path):
                home = homes[names[0]] = named_home
            else:
                continue
            root = min(root, home, key=lambda folder: len(folder.parts))
            packages = [_module_file(p, "__init__") for p in path.parents if root in p.parents]
            modules = [*packages, *(_module_file(home, name) for name in names)]
            found += [new for new in dict.fromkeys(modules) if new and new not in found]
    return Neighbourhood(found[1:], homes, root)


def add_to_search_path(folder: Path) -> None:
    """Lets `importlib` and `pickle` find a file's neighbours, though never before a library."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    _USERS_FOLDERS.add(folder)


def library_at(name: str) -> Path | None:
    """Returns the file that `import name` finds, unless it is among the user's files."""
    found = sys.modules.get(name) or importlib.util.find_spec(name)
    origin = getattr(found, "__file__", None) or getattr(found, "origin", None)
    is_namespace = hasattr(found, "__path__") or hasattr(found, "submodule_search_locations")
    if not found or (not origin and is_namespace):
        return None
    file = Path(origin or "/").resolve()
    home = file.parent.parent if file.name == "__init__.py" else file.parent
    return None if home in _USERS_FOLDERS else file


def _home_of(names: list[str], path: Path) -> Path | None:
    """Returns where an absolute import starts: beside `path`, or above a package that holds it."""
    top, homes = names[0], [path.parent]
    if top in _NEVER_NEIGHBOURS:
        return None
    for package in (folder for folder in path.parents if folder.name == top):
        # A folder may be called `torch` by chance. An installed copy of it has this file too.
        library = library_at(top)
        if not library or (library.with_name(path.relative_to(package).parts[0])).exists():
            homes.append(package.parent)
    # The longest name decides, since `game/game.py` may import `game.maps`.
    found = [(home, _module_file(home, name)) for name in reversed(names) for home in homes]
    found.sort(key=lambda pair: pair[1] == path)
    return next((home for home, file in found if file), None)


def _module_file(folder: Path, name: str) -> Path | None:
    """Returns the file in `folder` that `import name` would run."""
    base = folder.joinpath(*name.split("."))
    candidates = base / "__init__.py", Path(f"{base}.py")
    return next((path for path in candidates if files.shipped(path).is_file()), None)


def _imports(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Yields the leading dots of each imported name, and its parent packages followed by itself."""
    with contextlib.suppress(OSError, SyntaxError, ValueError):  # Importing the file reports this.
        for node in ast.walk(ast.parse(files.shipped(file).read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                module = getattr(node, "module", None)
                for alias in node.names:
                    parts = (f"{module}.{alias.name}" if module else alias.name).split(".")
                    names = [".".join(parts[: count + 1]) for count in range(len(parts))]
                    yield getattr(node, "level", 0), names
