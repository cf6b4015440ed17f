"""Encoders, which map an agent's view to features. See `contract` and `forms`."""

from encoders.attention import Attention
from encoders.contract import Encoder, EncoderError, View
from encoders.convolutions import Cells, Conv3x3, Conv8x8, Layers, Narrow, Patch
from encoders.forms import BuiltIn

__all__ = [
    "BUILT_IN",
    "DEFAULT_FOR_IDS",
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
BUILT_IN: dict[str, type[BuiltIn]] = {
    "conv8x8": Conv8x8,
    "conv3x3": Conv3x3,
    "patch": Patch,
    "narrow": Narrow,
    "layers": Layers,
    "cells": Cells,
    "attention": Attention,
}
# By observation. For pixels, see `convolutions.default_encoder`.
DEFAULT_FOR_IDS = {"CELLS": "cells", "LAYER": "layers", "TURNED_LAYER": "layers"}
