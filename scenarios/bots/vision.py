"""Finds the paper's two convolutions in a bot's program, and replaces them by a table lookup.

`encoders.lookup` explains the table. A bot with other layers keeps its pixels.
"""

import dataclasses
import functools

import numpy as np
import torch

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from encoders.kernels.affine import product
from encoders.kernels.window_sum import ROW, equal_groups, row_bias, window_sum
from scenarios.bots.program import Program
from scenarios.bots.xla_ops import Convolution

SPRITE_SIZE = 8


@dataclasses.dataclass(frozen=True)
class Vision:
    """A program cut in two at its visual features."""

    first: tuple[torch.Tensor, torch.Tensor]  # Weights [1, pixel × channel, feature], and biases.
    second: tuple[torch.Tensor, torch.Tensor]  # Weights [1, feature, offset × channel], and biases.
    grid: tuple[int, int]
    rest: Program  # The whole program, with the features in place of the frame.

    def table(self, tiles: torch.Tensor) -> torch.Tensor:
        """Maps tiles [tile, 8, 8, 3] to their rows of the table, [tile, offset × channel]."""
        cells = product(tiles.flatten(1)[None] / 255, *self.first).relu_()
        return product(cells, *self.second)[0]

    def features(self, table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """Maps tile ids [seat, rows, columns] to the input of `rest`."""
        tiles, groups = np.ascontiguousarray(ids.numpy(), np.uint16), equal_groups(1, len(ids))
        features = window_sum(table.numpy()[None], tiles, self._corners.reshape(-1, 2), groups)
        return torch.from_numpy(features.reshape(len(ids), 1, *self._corners.shape[:2], -1))

    @functools.cached_property
    def _corners(self) -> np.ndarray:
        """Each window's top left cell, [rows, columns, 2]."""
        return np.indices([side - WINDOW + 1 for side in self.grid]).transpose(1, 2, 0).copy()


def find_vision(program: Program, position: int, shape: tuple[int, ...]) -> Vision | None:
    """Looks for the layers in the steps that follow from the input at `position`, of that shape."""
    frame, chain = program.inputs[position], []
    slot = frame
    while len(users := [step for step in program.steps if slot in step[1]]) == 1:
        if any(operand != slot and program.constants[operand] is None for operand in users[0][1]):
            break
        chain.append(users[0])
        slot = users[0][2]
    convolutions = [index for index, step in enumerate(chain) if isinstance(step[0], Convolution)]
    if len(convolutions) != 2 or len(chain) < convolutions[1] + 3:
        return None
    layers = []
    for index, size in zip(convolutions, (SPRITE_SIZE, WINDOW), strict=True):
        (convolution, _, _), (_, added, _) = chain[index : index + 2]
        assert isinstance(convolution, Convolution)
        outputs, _, *kernel = convolution.weight.shape
        biases = [constant for slot in added if (constant := program.constants[slot]) is not None]
        if kernel != [size, size] or not biases or biases[0].shape[-1] != outputs:
            return None
        layers.append((convolution.weight, biases[0].reshape(-1, outputs)[:1]))
    (first, first_bias), (second, second_bias) = layers
    if second.shape[:2] != (OUTPUT_CHANNELS, len(first)) or first.shape[1] != shape[2]:
        return None
    replaced = chain[: convolutions[1] + 3]
    features = replaced[-1][2]
    vision = Vision(
        (first.permute(2, 3, 1, 0).reshape(1, -1, len(first)).contiguous(), first_bias),
        (second.permute(1, 2, 3, 0).reshape(1, -1, ROW).contiguous(), row_bias(second_bias)),
        (shape[0] // SPRITE_SIZE, shape[1] // SPRITE_SIZE),
        dataclasses.replace(
            program,
            steps=[step for step in program.steps if step not in replaced],
            inputs=[features if source == frame else source for source in program.inputs],
        ),
    )
    reference = Program(program.constants, replaced, [frame], [features])
    return vision if _agrees(vision, reference) else None


def _agrees(vision: Vision, layers: Program) -> bool:
    """Any other scale, stride, padding or activation shows on one random frame."""
    generator = torch.Generator().manual_seed(0)
    tiles = torch.randint(
        256, (9, SPRITE_SIZE, SPRITE_SIZE, 3), generator=generator, dtype=torch.uint8
    )
    ids = torch.randint(len(tiles), (1, *vision.grid), generator=generator)
    frame = tiles[ids].transpose(2, 3).flatten(3, 4).flatten(1, 2)
    [expected] = layers(frame)
    found = vision.features(vision.table(tiles), ids)
    tolerance = 1e-5 * float(expected.abs().max())
    return found.shape == expected.shape and torch.allclose(found, expected, 0, tolerance)
