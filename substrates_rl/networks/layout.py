"""Lays an agent's named weights out in one flat vector, so that a stack of agents is a matrix."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import nn

_ALIGNMENT = 16  # Floats in a cache line.


class Layout:
    def __init__(self, module: nn.Module) -> None:
        # Float buffers, such as a random projection, are stored per agent too, but do not train.
        tensors = dict(module.named_parameters())
        self.trainable = [name for name, tensor in tensors.items() if tensor.requires_grad]
        saved = module.state_dict()
        tensors |= {
            name: buffer  # type: ignore[misc]
            for name, buffer in module.named_buffers()
            if buffer.dtype == torch.float32 and name in saved
        }
        self.shapes = {name: tensor.shape for name, tensor in tensors.items()}
        self.parameters = sum(self.shapes[name].numel() for name in self.trainable)
        self._spans = {}
        self.size = 0
        for name, shape in self.shapes.items():
            self._spans[name] = slice(self.size, self.size + shape.numel())
            self.size += -(-shape.numel() // _ALIGNMENT) * _ALIGNMENT
        # Where each weight starts, and where the last one ends.
        self.bounds = np.array([*(span.start for span in self._spans.values()), self.size])

    def views(self, flat: torch.Tensor) -> dict[str, torch.Tensor]:
        """Returns named views [..., *shape] of `flat` [..., size]."""
        return {
            name: flat[..., span].view((*flat.shape[:-1], *self.shapes[name]))
            for name, span in self._spans.items()
        }

    def runs(self, values: Iterable[Any]) -> Iterator[tuple[slice, Any]]:
        """Takes a value for each weight, and yields the spans over which it stays equal."""
        start = 0
        for value, equal in itertools.groupby(values):
            stop = start + len(list(equal))
            yield slice(self.bounds[start], self.bounds[stop]), value
            start = stop

    def flatten(self, named: Mapping[str, torch.Tensor]) -> torch.Tensor:
        """The inverse of `views`."""
        name, shape = next(iter(self.shapes.items()))
        flat = torch.zeros(*named[name].shape[: named[name].ndim - len(shape)], self.size)
        for name, view in self.views(flat).items():
            view.copy_(named[name])
        return flat
