"""Train and test agents on Melting Pot substrates. `__init__.pyi` lists the promised API.

Each name is imported on first use, so `import substrates_rl` is quick and `make` needs no torch.
"""

import importlib
from typing import Any

import lazy_loader

from substrates_rl._util.shadowing import refuse_shadows

_load, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("substrates-rl")
    if name in __all__:
        refuse_shadows()
    globals()[name] = _load(name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
