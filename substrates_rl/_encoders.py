"""The public names from `encoders`, for `__init__.pyi`: lazy_loader needs relative imports."""

from encoders import (
    Attention,
    Cells,
    Conv3x3,
    Conv8x8,
    Encoder,
    EncoderError,
    Layers,
    Narrow,
    Patch,
    View,
)

__all__ = [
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
