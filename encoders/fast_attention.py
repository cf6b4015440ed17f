"""`Attention.forward` for a stack of agents, through compiled kernels."""

import torch

from encoders.attention import CHANNELS, HEADS, QUERY_GAIN, geometry_of
from encoders.contract import View
from encoders.convolutions import count_ids
from encoders.forms import Form, GrowingTable
from encoders.kernels.affine import affine
from encoders.kernels.attend import attend, summarise
from encoders.kernels.patterns import distinct_patterns
from encoders.stacked import TileFrames, Weights


class FastAttention(Form):
    def __init__(self, view: View, weights: Weights, frozen: bool) -> None:
        self._geometry, self._vocabulary = geometry_of(view), view.vocabulary
        gains = torch.full([(1 + HEADS) * CHANNELS], QUERY_GAIN)
        gains[:CHANNELS] = 1
        self._labels, self._slopes = weights["labels"], weights["slopes"]
        self._context = weights["context.weight"].mT.contiguous(), weights["context.bias"]
        queries = (weights["queries.weight"].mT * gains).contiguous()
        self._queries = queries, weights["queries.bias"] * gains
        self._kept = GrowingTable() if frozen else None

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        ids, labels = frames.ids.int().flatten(2).contiguous(), frames.tiles.flatten(1).int()
        summary = summarise(ids, labels, self._geometry.own_cell, self._vocabulary)
        if self._kept:
            table = self._kept.covering(labels, self._embed)
        else:
            # The gradient is a sum over the table, so its order must not be the dictionary's.
            patterns, members = distinct_patterns(frames.ids, 0)
            table, ids = self._embed(labels[members[..., 0]]), patterns.flatten(2)
        context = affine(summary, *self._context).relu_()
        found = attend(table, affine(context, *self._queries), self._slopes, ids, self._geometry)
        return torch.cat([found, context], -1)

    def _embed(self, labels: torch.Tensor) -> torch.Tensor:
        """Maps `labels` [..., tile, layer] to the table, [agent, tile, 2 × channel]."""
        counts = count_ids(labels, self._vocabulary).expand(len(self._labels), -1, -1)
        return affine(counts, self._labels, torch.zeros_like(self._labels[:, 0]))
