"""What a run's folder records of the user's code and of the co-players."""

import json
from collections.abc import Iterable
from pathlib import Path

from substrates_rl._util import files
from substrates_rl.plugins.identity import Sources
from substrates_rl.runs.checkpoint import (
    Checkpoint,
    checkpoint_paths,
    load_checkpoint,
    write_checkpoint,
)

SOURCES_FILE, CO_PLAYERS = "sources.json", "co_players"


def write_sources(folder: Path, sources: Sources, co_players: Iterable[Checkpoint]) -> None:
    """Records the hashes, and keeps a copy of each `run:` co-player's checkpoint."""
    for checkpoint in co_players:
        if not (path := pinned_path(folder, checkpoint.weights_sha256())).exists():
            write_checkpoint(path, checkpoint)
    files.write_atomically(folder / SOURCES_FILE, json.dumps(sources, indent=2).encode())


def read_sources(folder: Path) -> Sources:
    """Runs of release 0.1.0 have their hashes in the checkpoints only."""
    if (folder / SOURCES_FILE).exists():
        return json.loads((folder / SOURCES_FILE).read_bytes())
    return load_checkpoint(folder).sources if checkpoint_paths(folder) else {}


def pinned_path(folder: Path, weights_sha256: str) -> Path:
    return folder / CO_PLAYERS / f"{weights_sha256[:16]}.pt"
