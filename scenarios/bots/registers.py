"""A register machine for the uint32 arithmetic on a bot's random key.

JAX's generator (Threefry) appears in a graph as several hundred operations on one or two integers
each. As torch calls they would cost more than the network; here they are one compiled loop.
"""

import numpy as np
import torch

from encoders.kernels.caching import cached_njit

OPCODES = {"AddV2": 0, "BitwiseXor": 1, "BitwiseOr": 2, "LeftShift": 3, "RightShift": 4}


class Registers:
    """Registers 0 and 1 hold the key. Tensors of register numbers stand for tensors of values."""

    def __init__(self) -> None:
        self._initial = [0, 0]
        self._constants: dict[int, int] = {}
        self._instructions: list[tuple[int, int, int, int]] = []
        self._arrays: tuple[np.ndarray, np.ndarray] | None = None

    def constants(self, values: torch.Tensor) -> torch.Tensor:
        for value in values.flatten().tolist():
            if value not in self._constants:
                self._constants[value] = len(self._initial)
                self._initial.append(value)
        return values.clone().apply_(self._constants.__getitem__)

    def emit(self, op: str, left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        left, right = torch.broadcast_tensors(left, right)
        results = range(len(self._initial), len(self._initial) + left.numel())
        for operands in zip(
            results, left.flatten().tolist(), right.flatten().tolist(), strict=True
        ):
            self._instructions.append((OPCODES[op], *operands))
        self._initial += [0] * len(results)
        self._arrays = None
        return torch.tensor(results).view(left.shape)

    def run(self, keys: torch.Tensor) -> torch.Tensor:
        """Keys [batch, 2] -> the values of all registers, [batch, register]."""
        if self._arrays is None:
            instructions = np.array(self._instructions, np.int64).reshape(-1, 4)
            self._arrays = instructions, np.array(self._initial, np.int64)
        return torch.from_numpy(_run(*self._arrays, keys.contiguous().numpy()))


@cached_njit()
def _run(instructions: np.ndarray, initial: np.ndarray, keys: np.ndarray) -> np.ndarray:
    values = np.empty((len(initial), len(keys)), np.int64)
    for index, value in enumerate(initial):
        for row in range(len(keys)):
            values[index, row] = keys[row, index] if index < 2 else value
    for i in range(len(instructions)):
        op, target = instructions[i, 0], np.uintp(instructions[i, 1])
        left, right = np.uintp(instructions[i, 2]), np.uintp(instructions[i, 3])
        for row in range(len(keys)):
            a, b = values[left, row], values[right, row]
            if op == 0:
                result = a + b
            elif op == 1:
                result = a ^ b
            elif op == 2:
                result = a | b
            elif op == 3:
                result = a << min(b, 31)  # TensorFlow clamps shifts like this.
            else:
                result = a >> min(b, 31)
            values[target, row] = result & 0xFFFF_FFFF
    return values.T
