"""The official bots and published results: where they are, and how they get into the cache.

They are fetched only when asked for, since the bots take several hundred megabytes.
"""

import os
import shutil
from pathlib import Path

from scenarios.baselines import Baselines
from substrates_rl import files
from substrates_rl.errors import InputError

BOTS_URL = "https://storage.googleapis.com/dm-meltingpot/meltingpot-assets-2.3.0.tar.gz"
BASELINES_URL = "https://storage.googleapis.com/dm-meltingpot/meltingpot-results-2.3.0.feather"
MODELS = "*/*/saved_model.pb"
OFFICIAL_MODELS = 177
_Given = str | os.PathLike[str] | None


def bots_folder(given: _Given = None) -> Path | None:
    """The folder of `<substrate>/<model>/`: the one given, SUBSTRATES_RL_BOTS, or the cache's."""
    if named := given or os.environ.get("SUBSTRATES_RL_BOTS"):
        origin = "--bots" if given else "SUBSTRATES_RL_BOTS"
        folder = Path(named).expanduser().absolute()
        if not files.shipped(folder).is_dir():
            raise InputError(f"{origin} names {folder}, but there is no such folder.")
        return _models_root(folder) or folder
    return _cached_bots() if _cached_bots().is_dir() else None


def load_baselines(given: _Given = None) -> Baselines | None:
    """From the file given, SUBSTRATES_RL_BASELINES, or the cache."""
    if named := given or os.environ.get("SUBSTRATES_RL_BASELINES"):
        return Baselines(files.shipped(Path(named).expanduser().absolute()))
    cached = next(_cached_baselines().glob("*.feather"), None)
    return Baselines(cached) if cached else None


def fetch_bots(source: _Given = None) -> Path:
    """Adds to the cache the models of an archive, a folder or a URL (default: the official)."""
    entry = _cached_bots()
    with files.cache_workspace(entry) as scratch:
        folder = origin = _local_copy(source or BOTS_URL, scratch)
        if origin.is_file():
            files.unpack(origin, folder := scratch / "unpacked")
        if (root := _models_root(folder)) is None:
            raise InputError(f"{origin} holds no bots: they lie at SUBSTRATE/MODEL/saved_model.pb.")
        for model in root.glob(MODELS):
            # The whole folder, so that TensorFlow can load it too; the model itself comes last.
            for file in [*model.parent.glob("variables/*"), model]:
                target = entry / file.relative_to(root)
                target.parent.mkdir(parents=True, exist_ok=True)
                files.write_atomically(target, file.read_bytes())
    return entry


def fetch_baselines(source: _Given = None) -> Path:
    """Replaces the cache's results file, but only with one that can be read."""
    entry = _cached_baselines()
    with files.cache_workspace(entry) as scratch:
        origin = _local_copy(source or BASELINES_URL, scratch)
        if origin.is_dir():
            found = sorted(origin.glob("*.feather"))
            if len(found) != 1:
                raise InputError(
                    f"{origin} holds {len(found)} .feather files; name the one to use."
                )
            [origin] = found
        Baselines(origin)
        (scratch / "new").mkdir()
        name = origin.with_suffix(".feather").name  # The name says which release it is.
        shutil.copyfile(origin, scratch / "new" / name)
        shutil.rmtree(entry, ignore_errors=True)
        (scratch / "new").rename(entry)
    return entry / name


def _cached_bots() -> Path:
    return files.cache_folder() / "bots"


def _cached_baselines() -> Path:
    return files.cache_folder() / "baselines"


def _local_copy(source: str | os.PathLike[str], scratch: Path) -> Path:
    if isinstance(source, str) and source.startswith(("http://", "https://")):
        from substrates_rl.download import download

        return download(source, scratch / (Path(source.partition("?")[0]).name or "download"))
    if not (path := Path(source).expanduser()).exists():
        raise InputError(f"--from names {path}, but there is no such file or folder.")
    return path


def _models_root(folder: Path) -> Path | None:
    """Archives and checkouts hold the models a few folders down."""
    for depth in range(4):
        if model := next(iter(sorted(folder.glob("*/" * depth + MODELS))), None):
            return model.parents[2]
    return None
