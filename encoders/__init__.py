"""Encoders turn an agent's view into features. `contract` says what one must do."""

from encoders.contract import Encoder, EncoderError, View
from encoders.convolutions import Conv3x3, Conv8x8, Layers, Patch

__all__ = ["BUILT_IN", "Conv3x3", "Conv8x8", "Encoder", "EncoderError", "Layers", "Patch", "View"]

BUILT_IN: dict[str, type[Encoder]] = {
    "conv8x8": Conv8x8,
    "conv3x3": Conv3x3,
    "patch": Patch,
    "layers": Layers,
}
