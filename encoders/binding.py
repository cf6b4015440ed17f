"""Gives any encoder, built-in or a user's, the interface through which a network runs it."""

import functools
from typing import Protocol, cast

from torch import nn

import encoders.lookup  # Loads its kernels now, so that forked workers share them.
from encoders.contract import View
from encoders.forms import BuiltIn, Form, Mode, Plain
from encoders.split_lookup import SplitLookup, checked_split
from encoders.splitting import Split
from encoders.stacked import Weights


class Bindable(Protocol):
    embeddings: tuple[str, ...]

    def bind(self, weights: Weights, mode: Mode) -> Form: ...


def bindable(module: nn.Module, view: View) -> Bindable:
    # Not `isinstance`: a subclass may have changed `forward`, and its forms would not follow.
    is_built_in = type(module) in encoders.BUILT_IN.values()
    return cast(Bindable, module) if is_built_in else _Traced(module, view)


class _Traced:
    """A user's module. Its first layers become a lookup, if tracing finds that they can."""

    def __init__(self, module: nn.Module, view: View) -> None:
        self._module, self._view = module, view
        self.embeddings = module.embeddings if isinstance(module, BuiltIn) else ()

    @functools.cached_property
    def _parts(self) -> Split | None:
        return checked_split(self._module, self._view)

    def bind(self, weights: Weights, mode: Mode) -> Form:
        if mode.has_kernels and self._parts:
            return SplitLookup(self._parts, self._view, weights, frozen=mode is Mode.ACTING)
        return Plain(self._module, self._view, weights)
