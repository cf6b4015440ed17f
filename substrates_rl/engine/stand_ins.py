"""Lets Melting Pot's modules be imported for their configs, without the libraries that run them."""

import importlib.util
import sys
from typing import Any

from substrates_rl.errors import InputError

_LIBRARIES = ("chex", "reactivex", "rx", "tensorflow")


def stand_in_for(module: str) -> str | None:
    """Returns the module to import in place of one of those libraries, if it is not installed."""
    library = module.partition(".")[0]
    if library not in _LIBRARIES or library in sys.modules or importlib.util.find_spec(library):
        return None
    name = f"_missing_{library}"
    sys.modules.setdefault(name, _Missing(library))  # type: ignore[arg-type]
    return name


class _Missing:
    """Any name in a library. It may annotate, decorate and be derived from, but not be run."""

    __iter__ = None

    def __init__(self, library: str) -> None:
        self._library = library

    def __getattr__(self, name: str) -> "_Missing":
        if name.startswith("_"):
            raise AttributeError(name)
        return self

    def __getitem__(self, parameters: Any) -> "_Missing":
        return self

    def __mro_entries__(self, bases: Any) -> tuple[type, ...]:
        return ()

    def __call__(self, *arguments: Any, **keywords: Any) -> "_Missing":
        caller = sys._getframe(1)
        is_import = caller.f_code.co_name == "<module>"
        if is_import and caller.f_globals["__name__"].startswith("_meltingpot_"):
            return self
        raise InputError(
            f"Melting Pot's own environments and bots need {self._library}, which is not "
            "installed. Their configs work without it. To play, use substrates_rl.make, and name "
            "bots in a scenario's background."
        )
