"""Detects user modules that shadow the top-level packages `encoders` and `scenarios`."""

import importlib.util
import sys
from pathlib import Path

from substrates_rl.errors import InputError


def refuse_shadows() -> None:
    home = Path(__file__).resolve().parents[2]
    for name in ("encoders", "scenarios"):
        if name in sys.modules:
            origin = getattr(sys.modules[name], "__file__", None)
        else:
            origin = getattr(importlib.util.find_spec(name), "origin", None)
        if origin and Path(origin).resolve().parent != home / name:
            raise InputError(
                f"{origin} shadows the package `{name}` of substrates-rl, because Python looks "
                f"in its folder first. Rename it, to my_{name}.py for instance."
            )
