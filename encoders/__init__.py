"""Encoders, which map an agent's view to features. `contract` defines the interface."""

from encoders.attention import Attention
from encoders.contract import Encoder, EncoderError, View
from encoders.convolutions import Cells, Conv3x3, Conv8x8, Layers, Narrow, Patch

__all__ = [
    "BUILT_IN",
    "Attention",
    "Cells",
    "Conv3x3",
    "Conv8x8",
    "Encoder",
    "EncoderError",
    "Layers",
    "Narrow",
    "Patch",
    "View",
]

# The built-in encoders, by the names that `network.encoder` accepts.
BUILT_IN: dict[str, type[Encoder]] = {
    "conv8x8": Conv8x8,
    "conv3x3": Conv3x3,
    "patch": Patch,
    "narrow": Narrow,
    "layers": Layers,
    "cells": Cells,
    "attention": Attention,
}
