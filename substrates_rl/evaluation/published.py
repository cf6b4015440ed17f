"""Finds the results that were published with Melting Pot, and fetches them into the cache."""

import os
from pathlib import Path

from scenarios.baselines import Baselines
from substrates_rl._util import files
from substrates_rl._util.origins import Origin, local_copy, local_path
from substrates_rl.errors import InputError

BASELINES_URL = "https://storage.googleapis.com/dm-meltingpot/meltingpot-results-2.3.0.feather"


def load_baselines(given: Origin = None) -> Baselines | None:
    """Loads the results from `given`, SUBSTRATES_RL_BASELINES or the cache; None if absent."""
    if named := given or os.environ.get("SUBSTRATES_RL_BASELINES"):
        path = local_path(named, "--baselines" if given else "SUBSTRATES_RL_BASELINES")
        return Baselines(files.shipped(path.absolute()))
    cached = next(_cached_baselines().glob("*.feather"), None)
    return Baselines(cached) if cached else None


def fetch_baselines(source: Origin = None) -> Path:
    """Fetches the results into the cache. An unreadable file never replaces the cached one."""
    entry = _cached_baselines()
    with files.cache_workspace(entry) as scratch:
        origin = local_copy(source or BASELINES_URL, scratch)
        if origin.is_dir():
            found = sorted(origin.glob("*.feather"))
            if len(found) != 1:
                raise InputError(
                    f"{origin} holds {len(found)} .feather files; name the one to use."
                )
            [origin] = found
        Baselines(origin)
        name = origin.with_suffix(".feather").name  # The name says which release it is.
        entry.mkdir(exist_ok=True)
        files.write_atomically(entry / name, origin.read_bytes())
        for older in set(entry.glob("*.feather")) - {entry / name}:
            older.unlink(missing_ok=True)
    return entry / name


def _cached_baselines() -> Path:
    return files.cache_folder() / "baselines"
