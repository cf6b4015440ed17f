"""Records a program's steps as instructions, by running them on symbols in place of tensors.

A symbol knows where each of its elements is kept. Reshaping, slicing and joining only rearrange
those places, so they cost nothing at run time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from scenarios.bots.tape import Code
from scenarios.bots.xla_ops import Layer

BLOCK = 2**32  # A place is block × BLOCK + element. Each result is a new block.

_MOVES = {
    "cat",
    "expand",
    "flatten",
    "index_select",
    "permute",
    "reshape",
    "select",
    "stack",
    "view",
}
_ELEMENTWISE = {code.name.lower(): code for code in Code if code >= Code.ADD}
# The rest in terms of those. Flags are 0 or 1.
_REWRITES: dict[str, Callable[..., Any]] = {
    "abs": lambda x: x.maximum(x.neg()),
    "all": lambda x, *axes: x.logical_not().amax(*axes).logical_not(),
    "any": lambda x, *axes: x.amax(*axes),
    "clamp": lambda x, min: x.maximum(torch.tensor(min)),
    "eq": lambda a, b: torch.logical_not(torch.ne(a, b)),
    "gt": lambda a, b: torch.lt(b, a),
    "ge": lambda a, b: torch.logical_not(torch.lt(a, b)),
    "isfinite": lambda x: x.abs().lt(math.inf),
    "le": lambda a, b: torch.logical_not(torch.lt(b, a)),
    "logical_and": torch.minimum,
    "logical_or": torch.maximum,
    "logical_not": lambda x: x.ne(True),
    "matmul": lambda a, b: torch.mul(a[..., None], b[..., None, :, :]).sum(-2),
    "neg": lambda x: x.mul(-1),
    "square": lambda x: x.mul(x),
}


class Instruction(NamedTuple):
    operation: Code | Layer
    length: int
    target: int
    operands: Sequence[int]  # Places, as `target` is.
    step: int = 1  # For a copy.


class Recording:
    """Instructions, and the blocks of memory that they use."""

    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self.sizes: list[int] = []
        self.constants: dict[int, np.ndarray] = {}  # By block.

    def new(self, shape: Sequence[int], dtype: torch.dtype) -> "Symbol":
        self.sizes.append(int(np.prod(shape)))
        places = (len(self.sizes) - 1) * BLOCK + torch.arange(self.sizes[-1])
        return Symbol(self, places.view(*shape), dtype)

    def symbol(self, value: Any, shape: Sequence[int] | None = None) -> "Symbol":
        """Broadcasts a symbol, a constant tensor or a number to `shape`."""
        if isinstance(value, Symbol):
            return value if shape is None else value.expand(*shape)
        value = torch.as_tensor(value)
        value = value if shape is None else value.expand(*shape)
        made = self.new(value.shape, value.dtype)
        self.constants[len(self.sizes) - 1] = value.float().flatten().numpy()
        return made

    def start(self, value: "Symbol") -> int:
        """Returns where `value` starts, after copying it if its elements are not side by side."""
        places = value.places.flatten().numpy()
        steps = np.diff(places)
        if (steps == 1).all():
            return int(places[0])
        target, done = self.start(self.new(value.shape, value.dtype)), 0
        while done < len(places):  # One copy for each evenly spaced run.
            rest = steps[done:]
            step = int(rest[0]) if len(rest) and abs(rest[0]) < BLOCK // 2 else 1
            length = 1 + int(np.argmax(np.append(rest != step, True)))
            self.instructions.append(
                Instruction(Code.COPY, length, target + done, [int(places[done])], step)
            )
            done += length
        return target

    def emit(self, operation: Code | Layer, result: torch.Tensor, *operands: "Symbol") -> "Symbol":
        """Records an operation whose result has the shape and type of `result`."""
        starts, target = list(map(self.start, operands)), self.new(result.shape, result.dtype)
        self.instructions.append(Instruction(operation, result.numel(), self.start(target), starts))
        return target

    def call(self, name: str, function: Callable[..., Any], *args: Any, **kwargs: Any) -> "Symbol":
        """Records `function`, the torch operation called `name`, or raises NotImplementedError."""
        if name in _REWRITES:
            return _REWRITES[name](*args, **kwargs)
        result = function(*_examples(args), **kwargs)
        x = args[0]
        if name in _MOVES and result.dtype == _examples(x if isinstance(x, list) else [x])[0].dtype:
            places = [self.symbol(v).places for v in x] if isinstance(x, list) else x.places
            return Symbol(self, function(places, *args[1:], **kwargs), result.dtype)
        if name in _ELEMENTWISE:
            operands = (self.symbol(value, result.shape) for value in args)
            return self.emit(_ELEMENTWISE[name], result, *operands)
        if name == "to" and result.dtype == torch.bool:
            return x.ne(0)
        if name == "to" and (result.is_floating_point() or not x.dtype.is_floating_point):
            return Symbol(self, x.places, result.dtype)
        if name in ("sum", "amax", "argmax"):
            return self._reduce(Code[name.upper()], result, x, args[1])
        if name == "gather" and x.ndim == 2:
            return self.emit(Code.TAKE, result, self.symbol(x), self.symbol(args[2]))
        raise NotImplementedError(name)

    def _reduce(self, code: Code, result: torch.Tensor, x: "Symbol", axes: Any) -> "Symbol":
        axes = [axes] if isinstance(axes, int) else axes
        last = x.places.movedim(axes, list(range(-len(axes), 0))).reshape(result.numel(), -1)
        start, target = (
            self.start(Symbol(self, last, x.dtype)),
            self.new(result.shape, result.dtype),
        )
        for index, length in enumerate(map(len, last)):
            self.instructions.append(
                Instruction(code, length, self.start(target) + index, [start + index * length])
            )
        return target


class Symbol:
    """Stands for a tensor [1, ...]. torch's functions and methods record themselves on it."""

    def __init__(self, recording: Recording, places: torch.Tensor, dtype: torch.dtype) -> None:
        self.recording, self.places, self.dtype = recording, places, dtype
        self.shape, self.ndim = places.shape, places.ndim

    @classmethod
    def __torch_function__(cls, function: Any, types: Any, args: Any, kwargs: Any = None) -> Any:
        values = args[0] if isinstance(args[0], list) else args
        recording = next(value.recording for value in values if isinstance(value, Symbol))
        return recording.call(function.__name__, function, *args, **(kwargs or {}))

    def __getattr__(self, name: str) -> Callable[..., "Symbol"]:
        return functools.partial(self.recording.call, name, getattr(torch.Tensor, name), self)

    def __getitem__(self, index: Any) -> "Symbol":
        return Symbol(self.recording, self.places[index], self.dtype)

    def __add__(self, other: Any) -> "Symbol":
        return self.add(other)

    def __mul__(self, other: Any) -> "Symbol":
        return self.mul(other)

    def __and__(self, other: Any) -> "Symbol":
        raise NotImplementedError("uint32 arithmetic, which float32 cannot hold")


def _examples(values: Sequence[Any]) -> list[Any]:
    return [
        torch.zeros(value.shape, dtype=value.dtype)
        if isinstance(value, Symbol)
        else _examples(value)
        if isinstance(value, list)
        else value
        for value in values
    ]
