"""Runs a bot's elementwise arithmetic as a list of instructions, in one compiled loop.

As torch calls, its hundred small operations cost more than its layers. All values are float32 in
one flat array: the constants first, and then a row for each seat.
"""

import enum

import numpy as np

from encoders.kernels.simd import exp, kernel, load, log, sigmoid, store, tanh, where_less

LANES = 16  # An instruction may write this far past its last element.


class Code(enum.IntEnum):
    """An instruction is (code, count, target, a, b, c), with offsets into a seat's row."""

    COPY = 0  # target[i] = a[i × b]. Here b is a number, not an offset.
    TAKE = 1  # target[i] = a[b[i]]
    SUM = 2  # This and the next two reduce `count` elements to one.
    AMAX = 3
    ARGMAX = 4
    ADD = 5
    SUB = 6
    MUL = 7
    DIV = 8
    MAXIMUM = 9
    MINIMUM = 10
    LT = 11
    NE = 12
    WHERE = 13
    EXP = 14
    LOG = 15
    TANH = 16
    SIGMOID = 17


@kernel("void(i8[:, ::1], f4[::1], i8, i8, i8)")
def run(instructions: np.ndarray, memory: np.ndarray, constants: int, row: int, seats: int) -> None:
    """Offsets below `constants` are shared by all seats. The others are in the first seat's row."""
    for seat in range(seats):
        shift = seat * row
        for n in range(len(instructions)):
            code, count = instructions[n, 0], instructions[n, 1]
            target, a = instructions[n, 2] + shift, instructions[n, 3]
            b, c, step = instructions[n, 4], instructions[n, 5], instructions[n, 4]
            a, b = a + shift * (a >= constants), b + shift * (b >= constants)
            c += shift * (c >= constants)
            if code == Code.COPY and step != 1:
                for i in range(count):
                    memory[np.uintp(target + i)] = memory[np.uintp(a + i * step)]
            elif code == Code.TAKE:
                for i in range(count):
                    memory[target + i] = memory[a + int(memory[b + i])]
            elif code == Code.SUM:
                memory[target] = memory[a : a + count].sum()
            elif code == Code.AMAX:
                memory[target] = memory[a : a + count].max()
            elif code == Code.ARGMAX:
                memory[target] = memory[a : a + count].argmax()
            else:
                for i in range(0, count, LANES):
                    x = load(memory, a + i, LANES)
                    if code >= Code.EXP:
                        if code == Code.EXP:
                            x = exp(x)
                        elif code == Code.LOG:
                            x = log(x)
                        else:
                            x = tanh(x) if code == Code.TANH else sigmoid(x)
                    elif code != Code.COPY:
                        y = load(memory, b + i, LANES)
                        if code == Code.ADD:
                            x = x + y
                        elif code == Code.SUB:
                            x = x - y
                        elif code == Code.MUL:
                            x = x * y
                        elif code == Code.DIV:
                            x = x / y
                        elif code == Code.MAXIMUM:
                            x = where_less(x, y, y, x)
                        elif code == Code.MINIMUM:
                            x = where_less(y, x, y, x)
                        elif code == Code.LT:
                            x = where_less(x, y, 1.0, 0.0)
                        elif code == Code.NE:
                            x = where_less(x, y, 1.0, where_less(y, x, 1.0, 0.0))
                        else:
                            x = where_less(0.0, x, y, load(memory, c + i, LANES))
                    store(memory, target + i, x)
