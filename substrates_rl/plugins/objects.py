"""Classes and policies that are given in Python. A config holds a reference to each."""

import itertools
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from types import FunctionType
from typing import Any

from substrates_rl._util import files
from substrates_rl.plugins.code_hash import code_sha256
from substrates_rl.plugins.references import references_in

BUILT_IN_CLASSES = {
    "Conv8x8": "conv8x8",
    "Conv3x3": "conv3x3",
    "Patch": "patch",
    "Narrow": "narrow",
    "Layers": "layers",
    "Cells": "cells",
    "Attention": "attention",
    "LSTM": "lstm",
    "LSTMWithMLP": "lstm_mlp",
    "GRU": "gru",
    "MinGRU": "mingru",
    "NoCore": "none",
    "CentralisedCritic": "mappo",
    "Prosocial": "prosocial",
    "EventBonus": "event_bonus",
    "InequityAversion": "inequity_aversion",
    "Reciprocity": "reciprocity",
    "Novelty": "novelty",
    "Roaming": "roaming",
    "Approach": "approach",
    "Stock": "stock",
    "League": "past",
    "DiverseLeague": "diverse",
    "Hardest": "hardest",
    "Advantage": "gae",
    "Alignment": "alignment",
    "PPO": "ppo",
}
_RELEASED_PATHS = (
    "/encoders/convolutions.py",
    "/substrates_rl/agents/cores.py",
    "/substrates_rl/training/rewards.py",
)
_NO_FILE = "/<python>"
_GIVEN: dict[str, Any] = {}  # By reference.


def as_reference(choice: Any) -> Any:
    """Converts a class, a function or a Policy to the string that names it in a config.

    A built-in class becomes its name, and one that can be imported becomes `FILE.py:Name`. Any
    other class gets a reference made from its code, so that two classes of one name stay distinct.
    """
    if isinstance(choice, list | tuple):
        return [as_reference(item) for item in choice]
    if isinstance(choice, str):
        return _built_in_name(choice) or choice
    if isinstance(choice, type | FunctionType):
        is_ours = choice.__module__.partition(".")[0] in ("encoders", "substrates_rl")
        if is_ours and choice.__name__ in BUILT_IN_CLASSES:
            return BUILT_IN_CLASSES[choice.__name__]
        file = _file_of(choice) or f"{_NO_FILE}/{code_sha256(choice)[:12]}.py"
        reference = f"{file}:{choice.__name__.strip('<>')}"  # A lambda is called <lambda>.
    elif hasattr(choice, "initial_state"):
        names = (f"{_NO_FILE}.py:{type(choice).__name__}_{number}" for number in itertools.count())
        reference = next(name for name in names if _GIVEN.get(name, choice) is choice)
    else:
        return choice
    _GIVEN[reference] = choice
    return reference


def has_no_file(reference: str) -> bool:
    return reference.startswith(_NO_FILE)


def only_class_named(name: str) -> str | None:
    """Returns the reference of the given class with that name and no file, if there is only one."""
    found = [key for key in _GIVEN if has_no_file(key) and key.endswith(f":{name}")]
    return found[0] if len(found) == 1 else None


def _file_of(kind: type | FunctionType) -> Path | None:
    """Returns the file from which the class can be imported by its name."""
    module = sys.modules.get(kind.__module__)
    path = Path(getattr(module, "__file__", None) or "").resolve()
    is_importable = path.suffix == ".py" and getattr(module, kind.__name__, None) is kind
    return path if is_importable and path.is_file() else None


def _built_in_name(text: str) -> str | None:
    """Returns the name of a built-in class that release 0.1.0 stored as a path, or None."""
    file, _, name = text.rpartition(":")
    for ending in _RELEASED_PATHS:
        if file.endswith(ending):
            is_installation = Path(file.removesuffix(ending), "substrates_rl").is_dir()
            if is_installation or not files.shipped(Path(file)).exists():
                return BUILT_IN_CLASSES.get(name)
    return None


def given_objects(value: Any) -> dict[str, Any]:
    """Returns the objects given in Python that plain data refers to, by reference."""
    return {name: _GIVEN[name] for name in references_in(value) if name in _GIVEN}


def reduced(build: Callable[..., Any], arguments: tuple[Any, ...], named: Any) -> tuple[Any, ...]:
    """Returns a `__reduce__` result that also pickles the given objects that `named` refers to."""
    return _rebuilt, (given_objects(named), build, arguments)


def _rebuilt(
    objects: Mapping[str, Any], build: Callable[..., Any], arguments: tuple[Any, ...]
) -> Any:
    _GIVEN.update(objects)
    return build(*arguments)
