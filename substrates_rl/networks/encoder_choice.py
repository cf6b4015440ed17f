"""Decides which encoder reads which observation, and builds it."""

from torch import nn

import encoders
from encoders.contract import EncoderError, View, feature_size
from encoders.convolutions import default_encoder
from substrates_rl import plugins
from substrates_rl.adapters.adapter import LAYER, PIXEL_KEYS, Adapter
from substrates_rl.config.sections import NetworkSettings
from substrates_rl.errors import InputError


def views_of(adapter: Adapter) -> dict[str, View]:
    """Describes an adapter's grid observations, for building encoders.

    Args:
        adapter: The adapter whose observations the encoders will read.

    Returns:
        A `View` for each observation that is a grid, such as RGB or LAYER, by key.
    """
    views = {}
    for key, size in adapter.cell_sizes.items():
        height, width, channels = adapter.specs[key].shape
        vocabulary = len(adapter.layers.sprite_names) if adapter.layers and key == LAYER else 0
        views[key] = View(height // size, width // size, size, channels, vocabulary)
    return views


def chosen_name(name: str | None, adapter: Adapter) -> str | None:
    """Resolves a config's encoder name, or its default. Returns None if no grid is observed."""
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


def build_encoder(
    settings: NetworkSettings, key: str, views: dict[str, View]
) -> tuple[nn.Module, int]:
    """Builds the encoder for the observation `key`, and returns it with its output width.

    The config's encoder reads pixels, or LAYER if that is the only grid. A grid that it does not
    read gets the default encoder for its kind.
    """
    view, name, options = views[key], settings.encoder, settings.encoder_options
    if key == LAYER and len(views) > 1:
        name, options = "layers", {}
    elif name is None or (name == "layers" and key != LAYER):
        name, options = default_encoder(view.sprite_size), {}
    encoder = plugins.build(name, encoders.BUILT_IN, nn.Module, {"view": view}, options)
    try:
        return encoder, feature_size(encoder, view)
    except EncoderError as error:
        raise EncoderError(f"{name}: {error}") from error


def is_built_in(encoder: nn.Module) -> bool:
    return type(encoder) in encoders.BUILT_IN.values()
