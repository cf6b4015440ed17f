"""Finds a user's file's neighbours: the modules in its folder that it imports."""

import ast
import contextlib
from pathlib import Path

from substrates_rl._util import files

_NEVER_NEIGHBOURS = ("substrates_rl", "encoders", "scenarios", "meltingpot")


def module_file(folder: Path, name: str) -> Path | None:
    """Returns the file in `folder` that `import name` would run."""
    base = folder.joinpath(*name.split("."))
    found = (
        path
        for path in (base / "__init__.py", base.with_suffix(".py"))
        if files.shipped(path).is_file()
    )
    return next(found, None) if name and name.partition(".")[0] not in _NEVER_NEIGHBOURS else None


def imported_neighbours(path: Path) -> list[Path]:
    """Returns the neighbours that a file imports, directly or indirectly. It runs no code."""
    found = [path]
    for file in found:
        with contextlib.suppress(SyntaxError, ValueError):  # Importing the file reports this.
            for node in ast.walk(ast.parse(files.shipped(file).read_bytes())):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    level = getattr(node, "level", 0)
                    folder = file.parents[level - 1] if 0 < level < len(file.parts) else path.parent
                    own = (module_file(folder, name) for name in _names(node))
                    found += [new for new in dict.fromkeys(own) if new and new not in found]
    return found[1:]


def _names(node: ast.Import | ast.ImportFrom) -> list[str]:
    """Returns each module that the statement may run, with its parent packages."""
    prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) and node.module else ""
    paths = [(prefix + alias.name).split(".") for alias in node.names]
    return [".".join(parts[: count + 1]) for parts in paths for count in range(len(parts))]
