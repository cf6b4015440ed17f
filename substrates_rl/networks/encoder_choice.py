"""Decides which encoder reads which observation, and builds it."""

from torch import nn

from encoders import BUILT_IN, DEFAULT_FOR_IDS
from encoders.contract import EncoderError, View, feature_size
from encoders.convolutions import default_encoder
from substrates_rl import plugins
from substrates_rl.adapters.adapter import LAYER, LAYER_KEYS, PIXEL_KEYS, Adapter
from substrates_rl.config.guard import CELLS
from substrates_rl.config.sections import NetworkSettings
from substrates_rl.errors import InputError

# The built-in encoders of ids, each with the grid that it observes by default.
OF_IDS = {name: kind.reads for name, kind in BUILT_IN.items() if kind.reads in DEFAULT_FOR_IDS}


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
        vocabulary = len(adapter.layers.sprite_names) if adapter.layers and key in LAYER_KEYS else 0
        vocabulary = len(adapter.cell_names) if key == CELLS else vocabulary
        own_cell = adapter.legend.own_cell if key == CELLS else None
        views[key] = View(height // size, width // size, size, channels, vocabulary, own_cell)
    return views


def chosen_name(name: str | None, adapter: Adapter) -> str | None:
    """Resolves a config's encoder name, or its default. Returns None if no grid is observed."""
    has_pixels = any(key in PIXEL_KEYS for key in adapter.keys)
    for_ids = [DEFAULT_FOR_IDS[key] for key in adapter.keys if key in DEFAULT_FOR_IDS]
    for_pixels = default_encoder(adapter.spec.sprite_size)
    if name is None:
        return for_pixels if has_pixels else next(iter(for_ids), None)
    if name in OF_IDS:
        if DEFAULT_FOR_IDS[OF_IDS[name]] in for_ids:
            return name
        key, opt_in = OF_IDS[name], " --allow-privileged" * (OF_IDS[name] in LAYER_KEYS)
        raise InputError(
            f"encoder {name!r} reads {LAYER if opt_in else key}, which is not observed. Add it "
            f"with --observe {key}{opt_in}, or use --encoder {for_pixels}."
        )
    if not has_pixels and not (plugins.is_reference(name) and for_ids):
        other = f"use --encoder {for_ids[0]}" if for_ids else "leave the encoder out"
        raise InputError(f"encoder {name!r} reads RGB, which is not observed. Add RGB, or {other}.")
    return name


def build_encoder(
    settings: NetworkSettings, key: str, views: dict[str, View]
) -> tuple[nn.Module, int]:
    """Builds the encoder for the observation `key`, and returns it with its output width.

    The config's encoder reads pixels, or ids if they are the only grid. A grid that it does not
    read gets the default encoder for its kind.
    """
    view, name, options = views[key], settings.encoder, settings.encoder_options
    for_ids = DEFAULT_FOR_IDS.get(key)
    if for_ids and len(views) > 1 and (name == for_ids or OF_IDS.get(name or "") != key):
        name, options = for_ids, {}
    elif name is None or (name in OF_IDS and not for_ids):
        name, options = default_encoder(view.sprite_size), {}
    encoder = plugins.build(name, BUILT_IN, nn.Module, {"view": view}, options)
    try:
        return encoder, feature_size(encoder, view)
    except EncoderError as error:
        raise EncoderError(f"{name}: {error}") from error
