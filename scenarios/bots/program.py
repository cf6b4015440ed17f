"""Builds a straight-line torch program that runs an unbatched graph for a batch of seats.

Every tensor gets a leading batch axis, of length 1 for constants. Work on constants is done while
building. uint32 values are held as int64.
"""

import dataclasses
import enum
from collections.abc import Callable, Sequence

import torch

from scenarios.bots.registers import Registers

Function = Callable[..., torch.Tensor]
UINT32 = torch.int64


class Kind(enum.Enum):
    CONSTANT = enum.auto()  # `tensor` is the value.
    REGISTERS = enum.auto()  # `tensor` holds register numbers.
    RUN_TIME = enum.auto()  # `tensor` is an example, and `slot` has the value in some shape.


@dataclasses.dataclass(frozen=True, eq=False)
class Value:
    kind: Kind
    tensor: torch.Tensor  # [1, *shape]
    slot: int = -1

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.tensor.shape[1:])

    @property
    def is_constant(self) -> bool:
        return self.kind is Kind.CONSTANT

    def integers(self) -> list[int]:
        """The value of an argument that must be known while building, such as a shape."""
        if not self.is_constant:
            raise NotImplementedError("a shape or an axis that is only known at run time")
        return self.tensor.flatten().tolist()


def constant(tensor: torch.Tensor) -> Value:
    return Value(Kind.CONSTANT, tensor[None])


class Builder:
    def __init__(self) -> None:
        self.registers = Registers()
        self._slots: list[torch.Tensor | None] = []  # Constants, and None for the rest.
        self._shapes: list[tuple[int, ...]] = []
        self._steps: list[tuple[Function, list[int], int]] = []
        self._inputs: list[int] = []
        self._register_slot = -1

    def input(self, shape: Sequence[int], dtype: torch.dtype) -> Value:
        self._inputs.append(self._new_slot(tuple(shape)))
        return Value(Kind.RUN_TIME, torch.zeros(1, *shape, dtype=dtype), self._inputs[-1])

    def key_input(self) -> Value:
        key = self.input((2,), UINT32)
        self._register_slot = self._emit(self.registers.run, [key.slot], ())
        return Value(Kind.REGISTERS, torch.tensor([[0, 1]]))

    def apply(self, function: Function, *values: Value) -> Value:
        """`function` takes and gives batched tensors, and must broadcast a batch of 1."""
        example = function(*(value.tensor for value in values))
        if all(value.is_constant for value in values):
            return Value(Kind.CONSTANT, example)
        slot = self._emit(function, [self._slot(v) for v in values], tuple(example.shape[1:]))
        return Value(Kind.RUN_TIME, example, slot)

    def move(self, function: Function, *values: Value) -> Value:
        """As `apply`, for a function that only rearranges elements. It often needs no step."""
        if self.in_registers(values):
            return Value(Kind.REGISTERS, function(*map(self.register_numbers, values)))
        if len(values) == 1 and values[0].kind is Kind.RUN_TIME:
            before = torch.arange(values[0].tensor.numel())
            after = function(before.view(values[0].tensor.shape))
            if torch.equal(before, after.flatten()):
                return self.reshape(values[0], after.shape[1:])
        return self.apply(function, *values)

    def reshape(self, value: Value, shape: Sequence[int]) -> Value:
        return dataclasses.replace(value, tensor=value.tensor.reshape(1, *shape))

    def in_registers(self, values: Sequence[Value]) -> bool:
        kinds = {value.kind for value in values}
        return Kind.REGISTERS in kinds and Kind.RUN_TIME not in kinds

    def register_numbers(self, value: Value) -> torch.Tensor:
        return self.registers.constants(value.tensor) if value.is_constant else value.tensor

    def finish(self, outputs: Sequence[Value]) -> "Program":
        slots = [self._slot(value) for value in outputs]
        needed, steps = set(slots), []
        for step in reversed(self._steps):
            if step[2] in needed:
                needed.update(step[1])
                steps.append(step)
        constants = [tensor if i in needed else None for i, tensor in enumerate(self._slots)]
        return Program(constants, steps[::-1], self._inputs, slots)

    def _slot(self, value: Value) -> int:
        """A slot that holds `value` in its own shape."""
        shape = value.shape
        if value.is_constant:
            return self._new_slot(shape, value.tensor)
        if value.kind is Kind.REGISTERS:
            numbers = value.tensor[0]
            return self._emit(lambda all_: _columns(all_, numbers), [self._register_slot], shape)
        if self._shapes[value.slot] == shape:
            return value.slot
        return self._emit(lambda x: x.reshape(x.shape[0], *shape), [value.slot], shape)

    def _emit(self, function: Function, arguments: list[int], shape: tuple[int, ...]) -> int:
        self._steps.append((function, arguments, self._new_slot(shape)))
        return self._steps[-1][2]

    def _new_slot(self, shape: tuple[int, ...], tensor: torch.Tensor | None = None) -> int:
        self._slots.append(tensor)
        self._shapes.append(shape)
        return len(self._slots) - 1


def _columns(matrix: torch.Tensor, numbers: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(matrix.numpy()[:, numbers.numpy()])


@dataclasses.dataclass(frozen=True)
class Program:
    constants: list[torch.Tensor | None]
    steps: list[tuple[Function, list[int], int]]  # Function, argument slots, result slot.
    inputs: list[int]
    outputs: list[int]

    def __call__(self, *inputs: torch.Tensor) -> list[torch.Tensor]:
        slots: list = self.constants.copy()
        for slot, tensor in zip(self.inputs, inputs, strict=True):
            slots[slot] = tensor
        with torch.inference_mode():
            for function, arguments, result in self.steps:
                slots[result] = function(*[slots[argument] for argument in arguments])
        batch, results = inputs[0].shape[0], [slots[slot] for slot in self.outputs]
        return [x if x.shape[0] == batch else x.expand(batch, *x.shape[1:]) for x in results]
