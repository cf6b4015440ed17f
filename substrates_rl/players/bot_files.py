"""Finds the official bots, and fetches them into the cache.

They are fetched only on request, since they take several hundred megabytes.
"""

import os
from pathlib import Path

from substrates_rl._util import archives, files
from substrates_rl._util.origins import Origin, local_copy, local_path
from substrates_rl.errors import InputError

BOTS_URL = "https://storage.googleapis.com/dm-meltingpot/meltingpot-assets-2.3.0.tar.gz"
MODELS = "*/*/saved_model.pb"
OFFICIAL_MODELS = 177
HOW_TO_GET_BOTS = "Get them with `substrates-rl fetch bots`, or name them with --bots DIR."


def bots_folder(given: Origin = None) -> Path | None:
    """Finds the folder of `<substrate>/<model>/`: `given`, SUBSTRATES_RL_BOTS or the cache."""
    if named := given or os.environ.get("SUBSTRATES_RL_BOTS"):
        origin = "--bots" if given else "SUBSTRATES_RL_BOTS"
        folder = local_path(named, origin).absolute()
        if not files.shipped(folder).is_dir():
            raise InputError(f"{origin} names {folder}, but there is no such folder.")
        return _models_root(folder) or folder
    return _cached_bots() if _cached_bots().is_dir() else None


def fetch_bots(source: Origin = None) -> Path:
    """Adds to the cache the models of an archive, a folder or a URL (default: the official)."""
    entry = _cached_bots()
    with files.cache_workspace(entry) as scratch:
        folder = origin = local_copy(source or BOTS_URL, scratch)
        if origin.is_file():
            archives.unpack(origin, folder := scratch / "unpacked")
        if (root := _models_root(folder)) is None:
            raise InputError(f"{origin} holds no bots; expected SUBSTRATE/MODEL/saved_model.pb.")
        for model in root.glob(MODELS):
            # The whole folder, so that TensorFlow can load it too; the model itself comes last.
            for file in [*model.parent.glob("variables/*"), model]:
                target = entry / file.relative_to(root)
                target.parent.mkdir(parents=True, exist_ok=True)
                files.write_atomically(target, file.read_bytes())
    return entry


def _cached_bots() -> Path:
    return files.cache_folder() / "bots"


def _models_root(folder: Path) -> Path | None:
    """Finds the models' folder, which archives and checkouts nest a few levels down."""
    for depth in range(4):
        if model := next(iter(sorted(folder.glob("*/" * depth + MODELS))), None):
            return model.parents[2]
    return None
