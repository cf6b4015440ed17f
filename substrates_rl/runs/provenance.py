"""What a run's folder records of the user's code and of the co-players."""

import json
from pathlib import Path

from substrates_rl._util import files
from substrates_rl.plugins.identity import Sources

SOURCES_FILE, CO_PLAYERS = "sources.json", "co_players"


def write_sources(folder: Path, sources: Sources) -> None:
    files.write_atomically(folder / SOURCES_FILE, json.dumps(sources, indent=2).encode())


def read_sources(folder: Path) -> Sources:
    """Runs of release 0.1.0 have their hashes in the checkpoints only."""
    if (folder / SOURCES_FILE).exists():
        return json.loads((folder / SOURCES_FILE).read_bytes())
    if b".py:" not in (folder / "config.toml").read_bytes():
        return {}
    from substrates_rl.runs import checkpoint  # Reports can mostly do without torch.

    return checkpoint.load_checkpoint(folder).sources if checkpoint.checkpoint_paths(folder) else {}


def pinned_path(folder: Path, weights_sha256: str) -> Path:
    return folder / CO_PLAYERS / f"{weights_sha256[:16]}.pt"
