"""Finds the paper's two convolutions in a bot's program, and replaces them by a table lookup.

`encoders.lookup` explains the table. A bot with other layers keeps its pixels.
"""

import dataclasses

import torch

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from encoders.kernels.affine import product
from encoders.kernels.window_sum import ROW, row_bias, window_sum
from scenarios.bots.program import Program
from scenarios.bots.xla_ops import Convolution

SPRITE_SIZE = 8


@dataclasses.dataclass(frozen=True)
class Vision:
    """A program cut in two at its visual features."""

    cells: Program  # From a frame to the first layer's features, [1, 1, rows, columns, feature].
    matrix: torch.Tensor  # The second convolution, [feature, offset × channel].
    bias: torch.Tensor
    grid: tuple[int, int]
    rest: Program  # The whole program, with the features in place of the frame.

    def table(self, tiles: torch.Tensor) -> torch.Tensor:
        """Maps tiles [tile, 8, 8, 3] to their rows of the table, [tile, offset × channel]."""
        rows, columns = self.grid
        frames = -(-len(tiles) // (rows * columns))
        padded = tiles.new_zeros(frames * rows * columns, *tiles.shape[1:])
        padded[: len(tiles)] = tiles
        pixels = padded.unflatten(0, (frames, rows, columns)).transpose(2, 3)
        [cells] = self.cells(pixels.reshape(frames, rows * SPRITE_SIZE, columns * SPRITE_SIZE, -1))
        return product(
            cells.flatten(0, 3)[None, : len(tiles)], self.matrix[None], row_bias(self.bias[None])
        )[0]

    def features(self, table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """Maps tile ids [seat, rows, columns] to the input of `rest`."""
        rows, columns = (side - WINDOW + 1 for side in self.grid)
        return window_sum(table[None], ids[None].int()).view(len(ids), 1, rows, columns, -1)


def find_vision(program: Program, position: int, shape: tuple[int, ...]) -> Vision | None:
    """Looks for the layers in the steps that follow from the input at `position`, of that shape."""
    frame, chain = program.inputs[position], []
    slot = frame
    while len(users := [step for step in program.steps if slot in step[1]]) == 1:
        if any(own != slot and program.constants[own] is None for own in users[0][1]):
            break
        chain.append(users[0])
        slot = users[0][2]
    convolutions = [index for index, step in enumerate(chain) if isinstance(step[0], Convolution)]
    if len(convolutions) != 2 or len(chain) < convolutions[1] + 3:
        return None
    (second, _, _), add, relu = chain[convolutions[1] : convolutions[1] + 3]
    assert isinstance(second, Convolution)
    bias = next(
        (program.constants[own] for own in add[1] if program.constants[own] is not None), None
    )
    outputs, _, *kernel = second.weight.shape
    if (
        (outputs, kernel) != (OUTPUT_CHANNELS, [WINDOW] * 2)
        or bias is None
        or bias.shape[-1] != outputs
    ):
        return None
    first_steps, replaced = chain[: convolutions[1]], chain[: convolutions[1] + 3]
    inputs = [relu[2] if own == frame else own for own in program.inputs]
    vision = Vision(
        Program(program.constants, first_steps, [frame], [first_steps[-1][2]]),
        second.weight.permute(1, 2, 3, 0).reshape(-1, ROW).contiguous(),
        bias.reshape(-1, outputs)[0],
        (shape[0] // SPRITE_SIZE, shape[1] // SPRITE_SIZE),
        dataclasses.replace(
            program, steps=[s for s in program.steps if s not in replaced], inputs=inputs
        ),
    )
    return (
        vision
        if _agrees(vision, Program(program.constants, replaced, [frame], [relu[2]]))
        else None
    )


def _agrees(vision: Vision, layers: Program) -> bool:
    """Any other stride, padding or activation shows on one random frame."""
    generator = torch.Generator().manual_seed(0)
    tiles = torch.randint(
        256, (9, SPRITE_SIZE, SPRITE_SIZE, 3), generator=generator, dtype=torch.uint8
    )
    ids = torch.randint(len(tiles), (1, *vision.grid), generator=generator)
    frame = tiles[ids].transpose(2, 3).flatten(3, 4).flatten(1, 2)
    [expected] = layers(frame)
    if vision.cells(frame)[0].shape[2:4] != vision.grid:
        return False
    found = vision.features(vision.table(tiles), ids)
    tolerance = 1e-5 * float(expected.abs().max())
    return found.shape == expected.shape and torch.allclose(found, expected, 0, tolerance)
