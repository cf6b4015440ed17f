"""Decides which encoder reads which observation, and builds it."""

from torch import nn

import encoders
from encoders.contract import View
from encoders.convolutions import default_encoder
from substrates_rl import plugins
from substrates_rl.adapters.adapter import LAYER, PIXEL_KEYS, Adapter
from substrates_rl.errors import InputError, unknown_name


def views_of(adapter: Adapter) -> dict[str, View]:
    views = {}
    for key, size in adapter.cell_sizes.items():
        height, width, channels = adapter.specs[key].shape
        vocabulary = len(adapter.layers.sprite_names) if adapter.layers and key == LAYER else 0
        views[key] = View(height // size, width // size, size, channels, vocabulary)
    return views


def canonical_name(name: str) -> str:
    if plugins.is_reference(name):
        return plugins.absolute_reference(name)
    if name.lower() not in encoders.BUILT_IN:
        raise unknown_name("encoder", name, encoders.BUILT_IN, "Your own is FILE.py:Class.")
    return name.lower()


def chosen_name(name: str | None, adapter: Adapter) -> str | None:
    """The encoder for a config's choice; None where there is no grid to encode."""
    has_pixels = any(key in PIXEL_KEYS for key in adapter.keys)
    if name is None:
        if has_pixels:
            return default_encoder(adapter.spec.sprite_size)
        return "layers" if adapter.layers else None
    if name == "layers" and not adapter.layers:
        raise InputError(
            "encoder 'layers' reads LAYER, which is not observed. Add it with --observe LAYER "
            f"--allow-privileged, or use --encoder {default_encoder(adapter.spec.sprite_size)}."
        )
    if name != "layers" and not has_pixels and not (plugins.is_reference(name) and adapter.layers):
        other = "use --encoder layers" if adapter.layers else "leave the encoder out"
        raise InputError(f"encoder {name!r} reads RGB, which is not observed. Add RGB, or {other}.")
    return name


def build_encoder(name: str | None, key: str, views: dict[str, View]) -> nn.Module:
    """The named encoder reads the pixels; whatever else is observed gets the encoder that fits."""
    view = views[key]
    if key == LAYER and len(views) > 1:
        name = "layers"
    elif name is None or (name == "layers" and key != LAYER):
        name = default_encoder(view.sprite_size)
    if name in encoders.BUILT_IN:
        return encoders.BUILT_IN[name](view)
    kind = plugins.load_reference(name)
    if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
        raise InputError(f"{name} must be a subclass of torch.nn.Module.")
    try:
        return kind(view)
    except Exception as error:
        raise InputError(
            f"{name} could not be built as {kind.__name__}(view), where view.shape is "
            f"{view.shape}: {type(error).__name__}: {error}"
        ) from error


def is_built_in(encoder: nn.Module) -> bool:
    return type(encoder) in encoders.BUILT_IN.values()
