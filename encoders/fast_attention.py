"""`Attention.forward` for a stack of agents, through compiled kernels."""

from collections.abc import Callable
from typing import Any

import torch

from encoders.attention import CHANNELS, HEADS, QUERY_GAIN, Attention, geometry_of
from encoders.convolutions import count_ids
from encoders.kernels.affine import affine
from encoders.kernels.attend import attend, summarise
from encoders.kernels.patterns import distinct_patterns
from encoders.stacked import TileFrames, Weights


def bind_attention(
    encoder: Attention, weights: Weights, frozen: bool
) -> Callable[[TileFrames], torch.Tensor]:
    """`frozen` promises that the weights do not change and the dictionary only grows."""
    geometry, vocabulary = geometry_of(encoder.view), encoder.view.vocabulary
    kept: dict[str, Any] = {}
    gains = torch.full([(1 + HEADS) * CHANNELS], QUERY_GAIN)
    gains[:CHANNELS] = 1
    to_table = weights["labels"], torch.zeros_like(weights["labels"][:, 0])
    to_context = weights["context.weight"].mT.contiguous(), weights["context.bias"]
    to_queries = (
        (weights["queries.weight"].mT * gains).contiguous(),
        weights["queries.bias"] * gains,
    )

    def encode(frames: TileFrames) -> torch.Tensor:
        ids, labels = frames.ids.int().flatten(2).contiguous(), frames.tiles.flatten(1).int()
        summary = summarise(ids, labels, geometry.own, vocabulary)
        if frozen:
            if kept.get("size") != len(labels):
                counts = count_ids(labels, vocabulary).expand(len(ids), -1, -1)
                kept.update(size=len(labels), table=affine(counts, *to_table))
            table = kept["table"]
        else:
            # The gradient is a sum over the table, so its order must not be the dictionary's.
            patterns, members = distinct_patterns(frames.ids, 0)
            table = affine(count_ids(labels[members[..., 0]], vocabulary), *to_table)
            ids = patterns.flatten(2)
        context = affine(summary, *to_context).relu_()
        found = attend(table, affine(context, *to_queries), weights["slopes"], ids, geometry)
        return torch.cat([found, context], -1)

    return encode
