"""`Attention.forward` for a stack of agents, through compiled kernels."""

from collections.abc import Callable
from typing import Any

import torch

from encoders.attention import CHANNELS, HEADS, QUERY_GAIN, Attention, geometry_of
from encoders.convolutions import count_ids
from encoders.kernels.affine import affine
from encoders.kernels.attend import attend, summarise
from encoders.stacked import TileFrames, Weights


def bind_attention(
    encoder: Attention, weights: Weights, frozen: bool
) -> Callable[[TileFrames], torch.Tensor]:
    """`frozen` promises that the weights do not change and the dictionary only grows."""
    geometry, vocabulary = geometry_of(encoder.view), encoder.view.vocabulary
    kept: dict[str, Any] = {}
    gains = torch.full([(1 + HEADS) * CHANNELS], QUERY_GAIN)
    gains[:CHANNELS] = 1
    to_context = weights["context.weight"].mT.contiguous(), weights["context.bias"]
    to_queries = (
        (weights["queries.weight"].mT * gains).contiguous(),
        weights["queries.bias"] * gains,
    )

    def encode(frames: TileFrames) -> torch.Tensor:
        ids, labels = frames.ids.int().flatten(2).contiguous(), frames.tiles.flatten(1).int()
        if not frozen or kept.get("size") != len(labels):
            kept.update(size=len(labels), table=count_ids(labels, vocabulary) @ weights["labels"])
        summary = summarise(ids, labels, geometry.own, vocabulary)
        context = affine(summary, *to_context).relu_()
        found = attend(
            kept["table"], affine(context, *to_queries), weights["slopes"], ids, geometry
        )
        return torch.cat([found, context], -1)

    return encode
