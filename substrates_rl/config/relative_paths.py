"""Resolves the paths in a TOML file against that file's folder."""

from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl.plugins.run_reference import RUN_PREFIX, RunReference

_RUN_KEYS = ("init_from", "strangers")


def with_files_beside(value: Any, folder: Path, key: str = "") -> Any:
    """Resolves each FILE.py, map or run in `value` against `folder`, if it exists there."""
    if isinstance(value, dict):
        return {key: with_files_beside(item, folder, key) for key, item in value.items()}
    if isinstance(value, list):
        return [with_files_beside(item, folder, key) for item in value]
    if isinstance(value, str) and key == "map":
        is_beside = "\n" not in value and (folder / value).is_file()
        return str(folder / value) if is_beside else value
    if isinstance(value, str) and (key in _RUN_KEYS or value.startswith(RUN_PREFIX)):
        return str(RunReference.parse(value).beside(folder))
    if isinstance(value, str) and plugins.is_reference(value):
        value = plugins.substrate_reference(value) if key == "substrate" else value
        beside = str(folder / value)
        is_there = plugins.split_reference(beside)[0].is_file()
        return plugins.absolute_reference(beside if is_there else value)
    return value
