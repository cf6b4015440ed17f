"""`replay.npz`: an off-policy run's replay and its tiles, as they were when training stopped."""

import warnings
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from substrates_rl._util import files
from substrates_rl.buffers.replay import Replay

REPLAY_FILE = "replay.npz"
_TILES = "tiles."


def save_replay(
    folder: Path, replay: Replay, tiles: Mapping[str, np.ndarray], agent_steps: int
) -> None:
    """Writes atomically, and only the part of each ring that is in use."""
    shape = replay.shape
    rows = min(shape.rows, int(replay["written"].max()))
    arrays = {_TILES + key: patterns for key, patterns in tiles.items()} | {
        "agent_steps": np.array(agent_steps)
    }
    for name in replay.memory.specs:
        ring = replay[name]
        arrays[name] = ring[:, : -(-rows * ring.shape[1] // shape.rows)] if ring.ndim > 1 else ring
    with (
        files.replacing(folder / REPLAY_FILE) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def load_replay(folder: Path, replay: Replay, agent_steps: int) -> dict[str, np.ndarray] | None:
    """Fills `replay`, and returns its tiles. Returns None if there is no file that can be used."""
    if not (path := folder / REPLAY_FILE).exists():
        return None
    try:
        with path.open("rb") as file, np.load(file) as stored:
            if stored["agent_steps"] > agent_steps:  # The checkpoint that it went with is lost.
                return None
            tiles = {n.removeprefix(_TILES): stored[n] for n in stored if n.startswith(_TILES)}
            for name in replay.memory.specs:
                ring = stored[name]
                replay[name][tuple(map(slice, ring.shape))] = ring
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError):
        warnings.warn(f"{path} is damaged, so the replay starts empty.", stacklevel=2)
        for name in replay.memory.specs:
            replay[name].fill(0)
        return None
    replay.break_off()
    return tiles
