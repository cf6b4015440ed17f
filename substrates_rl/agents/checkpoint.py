"""Checkpoint files: tensors and plain data under a format version, read without running code."""

import dataclasses
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch

from substrates_rl import files
from substrates_rl.errors import InputError

FORMAT_VERSION = 1
FOLDER = "checkpoints"


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    config: dict[str, Any]  # Fully resolved. Its `observation` table is the adapter spec.
    privileged: bool
    user_files: dict[str, str]  # The sha256 of each, by path.
    groups: list[list[int]]  # For each network, its agents.
    weights: dict[str, torch.Tensor]  # Each [network, ...].
    learner: dict[str, Any]  # What only the algorithm needs, to go on.
    updates: int
    agent_steps: int
    seconds: float
    episodes_started: list[int]  # For each environment.
    path: Path = dataclasses.field(default=Path(), compare=False)  # Where it was read; not stored.


def save_checkpoint(run: Path, checkpoint: Checkpoint, keep: int) -> None:
    """Writes atomically, and only then removes all but the newest `keep`."""
    contents = io.BytesIO()
    stored = {key: value for key, value in vars(checkpoint).items() if key != "path"}
    torch.save({"format_version": FORMAT_VERSION, **stored}, contents)
    (run / FOLDER).mkdir(exist_ok=True)
    path = run / FOLDER / f"step-{checkpoint.agent_steps:012d}.pt"
    files.write_atomically(path, contents.getvalue())
    for old in [older for older in checkpoint_paths(run) if older <= path][:-keep]:
        old.unlink()


def checkpoint_paths(run: Path) -> list[Path]:
    """Oldest first."""
    return sorted((run / FOLDER).glob("step-*.pt"))


def load_checkpoint(path: Path) -> Checkpoint:
    """Reads a checkpoint file, or the newest sound one of a run's folder."""
    if not (path := files.shipped(path)).exists():
        raise InputError(f"there is no run at {path}.")
    candidates = [path] if path.is_file() else checkpoint_paths(path)[::-1]
    if not candidates:
        raise InputError(f"{path} is not a run's folder: it has no {FOLDER}/step-*.pt.")
    for candidate in candidates:
        if (contents := _read(candidate)) is None:
            continue
        if candidate != candidates[0]:
            warnings.warn(f"{candidates[0]} is damaged; using {candidate.name}.", stacklevel=2)
        if (version := contents.pop("format_version")) != FORMAT_VERSION:
            raise InputError(
                f"{candidate} has checkpoint format {version}, and this release reads format "
                f"{FORMAT_VERSION}; upgrade substrates-rl."
            )
        return Checkpoint(**contents, path=candidate)
    raise InputError(f"{candidates[0]} is damaged, or is no substrates-rl checkpoint.")


def _read(path: Path) -> dict[str, Any] | None:
    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                if archive.testzip():  # torch itself does not check the CRCs.
                    return None
            file.seek(0)
            contents = torch.load(file, map_location="cpu", weights_only=True)
        except Exception:  # Damage shows as any of many types.
            return None
    return contents if isinstance(contents, dict) and "format_version" in contents else None
