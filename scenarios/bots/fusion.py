"""Turns a bot's program into a few compiled calls: its layers, and the instructions between them.

The torch program is the reference. It still runs the arithmetic on the random key, which needs
integers, and all of a program that has an operation with no instruction.
"""

import collections
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from encoders.kernels.matmul import multiply
from scenarios.bots import tape
from scenarios.bots.program import UINT32, Program
from scenarios.bots.symbols import BLOCK, Instruction, Recording, Symbol
from scenarios.bots.xla_ops import Layer


class _Bound(NamedTuple):
    """Views of the memory, and calls on it, for one number of seats."""

    inputs: list[np.ndarray]
    calls: list[Callable[[], None]]
    outputs: list[np.ndarray]


class FusedProgram:
    """Gives the same results as a `Program` whose first input is the key, up to rounding."""

    def __init__(self, program: Program, examples: Sequence[torch.Tensor]) -> None:
        """Takes inputs for one seat. Raises NotImplementedError if a step has no instruction."""
        recording = Recording()
        inputs = [recording.new(tensor.shape, tensor.dtype) for tensor in examples[1:]]
        slots: list[Any] = program.constants.copy()
        for slot, value in zip(program.inputs, [examples[0], *inputs], strict=True):
            slots[slot] = value
        on_key, key_slots, drawn = [], {program.inputs[0]}, []
        for step in program.steps:
            function, arguments, result = step
            values = [slots[slot] for slot in arguments]
            if not key_slots.intersection(arguments):
                slots[result] = _record(recording, function, values)
                continue
            if any(isinstance(value, Symbol) for value in values):
                raise NotImplementedError("arithmetic on both the key and an observation")
            on_key.append(step)
            slots[result] = example = function(*values)
            if example.dtype is UINT32:
                key_slots.add(result)
            else:
                drawn.append(result)
                slots[result] = recording.new(example.shape, example.dtype)
                inputs.append(slots[result])

        self._is_key = [slot in key_slots for slot in program.outputs]
        new_keys = itertools.compress(program.outputs, self._is_key)
        self._on_key = Program(program.constants, on_key, program.inputs[:1], [*drawn, *new_keys])
        self._drawn = len(drawn)
        outputs = [recording.symbol(slots[s]) for s in program.outputs if s not in key_slots]
        sides = inputs, outputs
        ends = [[(recording.start(symbol), symbol.shape[1:]) for symbol in side] for side in sides]
        self._types = [torch.empty(0, dtype=symbol.dtype).numpy().dtype for symbol in outputs]
        self._layout = layout = _Layout(recording, [start for start, _ in ends[0] + ends[1]])
        self._ends = [[(layout.offset(start), shape) for start, shape in side] for side in ends]
        self._instructions = recording.instructions
        self._memory = np.empty(0, np.float32)
        self._bound: dict[int, _Bound] = {}  # By the number of seats.

    def __call__(self, key: torch.Tensor, *inputs: torch.Tensor) -> list[torch.Tensor]:
        if (seats := key.shape[0]) not in self._bound:
            self._bound[seats] = self._bind(seats)
        bound = self._bound[seats]
        from_key = self._on_key(key)
        for view, tensor in zip(bound.inputs, (*inputs, *from_key[: self._drawn]), strict=True):
            view[...] = tensor.numpy()
        for call in bound.calls:
            call()
        keys = iter(from_key[self._drawn :])
        others = map(torch.from_numpy, map(np.ndarray.astype, bound.outputs, self._types))
        return [next(keys if is_key else others) for is_key in self._is_key]

    def _bind(self, seats: int) -> _Bound:
        layout, shared = self._layout, len(self._layout.constants)
        if len(self._memory) <= (end := shared + seats * layout.row):
            self._memory, self._bound = torch.zeros(end + tape.LANES).numpy(), {}  # Aligned.
            self._memory[:shared] = layout.constants
        memory, rows = self._memory, self._memory[shared:end].reshape(seats, -1)

        def view(offset: int, shape: Sequence[int]) -> np.ndarray:
            start = offset - shared
            return rows[:, start : start + int(np.prod(shape))].reshape(seats, *shape)

        calls: list[Callable[[], None]] = []
        for operation, group in itertools.groupby(self._instructions, _layer_of):
            if operation is None:
                encoded = np.array([layout.encode(instruction) for instruction in group])
                calls.append(
                    functools.partial(tape.run, encoded, memory, shared, layout.row, seats)
                )
                continue
            [layer], weight = group, operation.weight.numpy()
            x = view(layout.offset(layer.operands[0]), weight.shape[:1])
            out = view(layout.offset(layer.target), weight.shape[1:])
            calls.append(functools.partial(multiply, x, weight, np.zeros_like(out[:1]), out))
        inputs, outputs = ([view(*end) for end in side] for side in self._ends)
        return _Bound(inputs, calls, outputs)


def _layer_of(instruction: Instruction) -> Layer | None:
    return instruction.operation if isinstance(instruction.operation, Layer) else None


def _record(recording: Recording, function: Callable[..., Any], values: list[Any]) -> Symbol:
    if not isinstance(function, Layer):
        return function(*values)
    [x] = values
    if x.dtype != torch.float32 or x.places.numel() != len(function.weight):
        raise NotImplementedError("a layer on integers, or on several rows for each seat")
    return recording.emit(function, torch.empty(*x.shape[:-1], function.weight.shape[1]), x)


class _Layout:
    """Gives each block an offset. Blocks reuse dead ones' memory, so that rows fit in the cache."""

    def __init__(self, recording: Recording, kept: Sequence[int]) -> None:
        # The spare lanes take what a copy writes past the end of its block.
        sizes = [(-(-size // tape.LANES) + 1) * tape.LANES for size in recording.sizes]
        self._offsets: dict[int, int] = {}
        self.constants = np.zeros(sum(sizes[block] for block in recording.constants), np.float32)
        end = 0
        for block, values in recording.constants.items():
            self.constants[end : end + len(values)] = values
            self._offsets[block], end = end, end + sizes[block]
        if any(place // BLOCK in self._offsets for place in kept):
            raise NotImplementedError("a constant result")
        for block in dict.fromkeys(place // BLOCK for place in kept):
            self._offsets[block], end = end, end + sizes[block]

        uses = [[p // BLOCK for p in (op.target, *op.operands)] for op in recording.instructions]
        last = {b: n for n, blocks in enumerate(uses) for b in blocks if b not in self._offsets}
        free: dict[Any, list[int]] = collections.defaultdict(list)
        for number, blocks in enumerate(uses):
            if (target := blocks[0]) not in self._offsets:
                if spare := free[sizes[target]]:
                    self._offsets[target] = spare.pop()
                else:
                    self._offsets[target], end = end, end + sizes[target]
            for block in set(blocks):
                if last.get(block) == number:
                    free[sizes[block]].append(self._offsets[block])
        self.row = end - len(self.constants)

    def offset(self, place: int) -> int:
        return self._offsets[place // BLOCK] + place % BLOCK

    def encode(self, instruction: Instruction) -> list[Any]:
        code, length, target, operands, step = instruction
        return [code, length, *map(self.offset, (target, *operands)), step, 0][:6]
