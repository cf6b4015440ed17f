"""Classes and policies that are given in Python. A config holds a reference to each."""

import contextlib
import inspect
import itertools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from substrates_rl.plugins.references import references_in

NO_FILE = "/<python>.py"
_GIVEN: dict[str, Any] = {}  # By reference.


def as_reference(choice: Any) -> Any:
    """For a config field: text stays as it is, and a class or a Policy becomes a reference."""
    if isinstance(choice, list | tuple):
        return [as_reference(item) for item in choice]
    if isinstance(choice, type):
        file = NO_FILE
        with contextlib.suppress(TypeError, OSError):
            source = Path(inspect.getfile(choice)).resolve()
            file = str(source) if source.suffix == ".py" and source.is_file() else file
        reference = f"{file}:{choice.__name__}"
    elif hasattr(choice, "initial_state"):
        names = (f"{NO_FILE}:{type(choice).__name__}_{number}" for number in itertools.count())
        reference = next(name for name in names if _GIVEN.get(name, choice) is choice)
    else:
        return choice
    _GIVEN[reference] = choice
    return reference


def given_objects(value: Any) -> dict[str, Any]:
    """Those that plain data refers to, by reference."""
    return {name: _GIVEN[name] for name in references_in(value) if name in _GIVEN}


def reduced(build: Callable[..., Any], arguments: tuple[Any, ...], named: Any) -> tuple[Any, ...]:
    """A result for `__reduce__` that also carries the given objects which `named` refers to."""
    return _rebuilt, (given_objects(named), build, arguments)


def _rebuilt(
    objects: Mapping[str, Any], build: Callable[..., Any], arguments: tuple[Any, ...]
) -> Any:
    _GIVEN.update(objects)
    return build(*arguments)
