"""Flattens, nests and merges dicts of dicts, such as TOML tables."""

from typing import Any


def flattened(values: dict[str, Any]) -> dict[str, Any]:
    """Joins nested keys with dots: {"ppo": {"epochs": 2}} -> {"ppo.epochs": 2}."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        inner = flattened(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}" if name else key: item for name, item in inner.items()}
    return flat


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `flattened`."""
    values: dict[str, Any] = {}
    for path, value in flat.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        values = merge(values, value)
    return values


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged
