"""The second convolution and its ReLU, as sums of table rows. See `encoders.lookup`."""

from typing import Any

import numpy as np
import torch

from encoders.convolutions import OUTPUT_CHANNELS, WINDOW
from encoders.kernels.affine import array
from encoders.kernels.simd import item, kernel, load, store, where_less

_ROW = WINDOW * WINDOW * OUTPUT_CHANNELS


def window_sum_reference(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    """table [agent, pattern, offset × channel], ids [agent, batch, rows, columns] -> features."""
    windows = ids.long().unfold(2, WINDOW, 1).unfold(3, WINDOW, 1).flatten(4)
    agents = torch.arange(len(ids)).view(-1, 1, 1, 1, 1)
    rows = table.unflatten(2, (-1, OUTPUT_CHANNELS))[agents, windows, torch.arange(WINDOW**2)]
    return rows.sum(4).relu().flatten(2)


def window_sum(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    return _WindowSum.apply(table, ids) if torch.is_grad_enabled() else _forward(table, ids)


def _forward(table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    agents, batch, rows, columns = ids.shape
    out = torch.empty(agents, batch, (rows - WINDOW + 1) * (columns - WINDOW + 1) * OUTPUT_CHANNELS)
    _gather(array(table), ids.contiguous().numpy(), out.numpy())
    return out


class _WindowSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        out = _forward(table, ids)
        ctx.save_for_backward(ids.contiguous(), out)
        ctx.table_shape = table.shape
        return out

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> Any:
        ids, out = ctx.saved_tensors
        for_table = torch.zeros(ctx.table_shape)
        _scatter(gradients[0].contiguous().numpy(), array(out), ids.numpy(), for_table.numpy())
        return for_table, None


@kernel("void(f4[:, :, ::1], i4[:, :, :, ::1], f4[:, :, ::1])")
def _gather(table: np.ndarray, ids: np.ndarray, out: np.ndarray) -> None:
    agents, batch, rows, columns = ids.shape
    position = 0
    for frame in range(agents * batch):
        base = frame // batch * table.shape[1] * _ROW
        for y in range(rows - WINDOW + 1):
            for x in range(columns - WINDOW + 1):
                corner = (frame * rows + y) * columns + x
                total = load(table, base + item(ids, corner) * _ROW, OUTPUT_CHANNELS)
                for offset in range(1, WINDOW * WINDOW):
                    pattern = item(ids, corner + offset // WINDOW * columns + offset % WINDOW)
                    row = base + pattern * _ROW + offset * OUTPUT_CHANNELS
                    total = total + load(table, row, OUTPUT_CHANNELS)
                store(out, position, where_less(total, 0.0, 0.0, total))
                position += OUTPUT_CHANNELS


@kernel("void(f4[:, :, ::1], f4[:, :, ::1], i4[:, :, :, ::1], f4[:, :, ::1])")
def _scatter(gradient: np.ndarray, out: np.ndarray, ids: np.ndarray, table: np.ndarray) -> None:
    agents, batch, rows, columns = ids.shape
    position = 0
    for frame in range(agents * batch):
        base = frame // batch * table.shape[1] * _ROW
        for y in range(rows - WINDOW + 1):
            for x in range(columns - WINDOW + 1):
                corner = (frame * rows + y) * columns + x
                incoming = load(gradient, position, OUTPUT_CHANNELS)
                passed = where_less(0.0, load(out, position, OUTPUT_CHANNELS), incoming, 0.0)
                for offset in range(WINDOW * WINDOW):
                    pattern = item(ids, corner + offset // WINDOW * columns + offset % WINDOW)
                    row = base + pattern * _ROW + offset * OUTPUT_CHANNELS
                    store(table, row, load(table, row, OUTPUT_CHANNELS) + passed)
                position += OUTPUT_CHANNELS
