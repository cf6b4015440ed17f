"""Finds and builds plug-ins: a built-in NAME, `FILE.py:Name`, or an object given in Python."""

import contextlib
import inspect
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError, is_bad_input, unknown_name
from substrates_rl.plugins.importing import Redirect, import_file
from substrates_rl.plugins.objects import given_objects
from substrates_rl.plugins.references import is_reference, short_name, split_reference


def observed_by(plugin: Any) -> Sequence[str]:
    """Returns the observation keys that a reward or a head asks for."""
    return [plugin.observe] if isinstance(plugin.observe, str) else plugin.observe


def build(
    name: str,
    built_in: Mapping[str, type],
    base: type,
    arguments: Mapping[str, Any],
    options: Mapping[str, Any],
) -> Any:
    """Builds a plug-in as `Class(*arguments, **options)`. Argument names appear only in errors."""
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
    """Converts a plug-in's exception to an `InputError` that names the plug-in and the line."""
    try:
        yield
    except Exception as error:
        if is_bad_input(error) and not is_reference(name):
            raise
        file = name.rpartition(":")[0]
        spellings = {file, str(Path(file).expanduser().resolve())}
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in spellings]
        line = f" (line {frames[-1].lineno})" if frames else ""
        cause = " ".join(f"{type(error).__name__}: {error}".split())
        raise InputError(f"{name} could not {expected}{line}: {cause}") from error


def load_reference(reference: str, redirect: Redirect | None = None, again: bool = False) -> Any:
    if given := given_objects(reference):
        return given[reference]
    return getattr(import_reference(reference, redirect, again), short_name(reference))


def import_reference(
    reference: str, redirect: Redirect | None = None, again: bool = False
) -> ModuleType:
    """Imports a reference's file, and checks that it defines the name after the colon.

    `redirect` renames the file's imports.
    """
    path, attribute = split_reference(reference)
    if not files.shipped(path).is_file():
        raise InputError(f"there is no file {path}, which {reference!r} names.")
    module = import_file(path, redirect, again)
    if not hasattr(module, attribute):
        names = [name for name, value in vars(module).items() if callable(value)]
        raise unknown_name(f"name in {path.name}:", attribute, names)
    return module
