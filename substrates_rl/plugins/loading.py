"""Finds and builds plug-ins: a built-in NAME, `FILE.py:Name`, or an object given in Python."""

import builtins
import contextlib
import functools
import hashlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError, is_bad_input, unknown_name
from substrates_rl.plugins.objects import given_objects
from substrates_rl.plugins.references import is_reference, short_name, split_reference

_COMPANIONS: set[Path] = set()


def observed_by(plugin: Any) -> Sequence[str]:
    """The keys that a reward or a head asks for."""
    return [plugin.observe] if isinstance(plugin.observe, str) else plugin.observe


def build(
    name: str,
    built_in: Mapping[str, type],
    base: type,
    arguments: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Any:
    """`Class(*arguments, **options)`. The arguments are named only for the sake of errors."""
    kind = built_in.get(name) or load_reference(name)
    if not (isinstance(kind, type) and issubclass(kind, base)):
        home = "torch.nn" if base.__module__.startswith("torch") else "substrates_rl"
        raise InputError(f"{name} must be a subclass of {home}.{base.__name__}.")
    parameters = list(inspect.signature(kind).parameters.values())
    if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
        known = [parameter.name for parameter in parameters[len(arguments) :]]
        for option in options:
            if option not in known:
                raise unknown_name(
                    f"option of {name}:", option, known, "It has none." * (not known)
                )
    call = ", ".join([*arguments, *(f"{key}={value!r}" for key, value in options.items())])
    with plugin_errors(name, f"be built as {kind.__name__}({call})"):
        return kind(*arguments.values(), **options)


@contextlib.contextmanager
def plugin_errors(name: str, expected: str) -> Iterator[None]:
    """Turns a plug-in's exception into one that says whose it is, and where in its file it rose."""
    try:
        yield
    except Exception as error:
        if is_bad_input(error) and not is_reference(name):
            raise
        file = name.rpartition(":")[0]
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename == file]
        line = f" (line {frames[-1].lineno})" if frames else ""
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{name} could not {expected}{line}: {cause}") from error


def load_reference(reference: str) -> Any:
    if given := given_objects(reference):
        return given[reference]
    return getattr(import_reference(reference), short_name(reference))


def import_reference(reference: str, own_import: Callable[..., Any] | None = None) -> ModuleType:
    """The file's module, which has the name after the colon. `own_import` serves its imports."""
    path, attribute = split_reference(reference)
    if not (path := files.shipped(path)).is_file():
        raise InputError(f"there is no file {path}, which {reference!r} names.")
    module = _import_file(path, files.sha256(path), own_import)
    if not hasattr(module, attribute):
        names = [name for name, value in vars(module).items() if callable(value)]
        raise unknown_name(f"name in {path.name}:", attribute, names)
    return module


def add_companions(paths: Iterable[Path]) -> None:
    """Files that are no Python, and that must travel with the user's."""
    _COMPANIONS.update(paths)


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
    return sorted(path for path in own | neighbours | _COMPANIONS if path.is_file())


@functools.cache
def _import_file(path: Path, digest: str, own_import: Callable[..., Any] | None) -> ModuleType:
    # A name of its own, so that a file called encoders.py shadows nothing.
    name = f"_user_{hashlib.sha256(bytes(path) + digest.encode()).hexdigest()[:12]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    if own_import:
        vars(module)["__builtins__"] = {**vars(builtins), "__import__": own_import}
    sys.path.append(str(path.parent))  # It may import its neighbours.
    try:
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except Exception as error:
        del sys.modules[name]
        raise InputError(f"importing {path} failed: {type(error).__name__}: {error}") from error
    return module
