"""What may and may not change when a run goes on from its checkpoint."""

import warnings
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl._util.nesting import flattened, merge, nested
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.trust import Trust, trusted
from substrates_rl.runs.checkpoint import FOLDER, Checkpoint, checkpoint_paths, load_checkpoint
from substrates_rl.training.resolve import ResolvedConfig, resolve

_BUDGET = ("steps", "seconds")
_MAY_CHANGE = {
    *(*_BUDGET, "workers", "device", "checkpoint_seconds", "keep_checkpoints"),
    *("snapshot_steps", "evaluate_steps", "count_events", "co_players.bots"),
}


def checkpoint_to_resume(folder: Path, config: Config) -> Checkpoint | None:
    """None for a run that was killed as it started, if `config` can start it again."""
    is_blank = all(p.name.startswith(".") or p.name == FOLDER for p in folder.iterdir())
    if is_blank and not checkpoint_paths(folder) and "substrate" in config.model_fields_set:
        warnings.warn(f"{folder} has no checkpoint yet, so the run starts anew.", stacklevel=3)
        return None
    return load_checkpoint(folder)


def resolve_resumed(checkpoint: Checkpoint, config: Config, trust: Trust) -> ResolvedConfig:
    resolved = resolve(_resumed_config(checkpoint, config, trust), trust=trust)
    _refuse_conflicts(checkpoint, resolved.config)
    return resolved


def clean_folder(folder: Path, resumed: Checkpoint | None) -> None:
    """Damaged checkpoints are set aside, or they would count among the newest that are kept."""
    files.remove_partial_files(folder)
    for path in checkpoint_paths(folder):
        if resumed and path.name > resumed.path.name:
            path.replace(path.with_suffix(".damaged"))


def _resumed_config(checkpoint: Checkpoint, config: Config, trust: Trust) -> Config:
    """The stored config, with the fields that were set in `config` laid over it."""
    changes = config.model_dump(exclude_unset=True, exclude_none=True)
    stored = dict(checkpoint.config)
    if any(key in changes for key in _BUDGET):
        stored = {key: value for key, value in stored.items() if key not in _BUDGET}
    given = flattened(changes)
    kept = {key: value for key, value in flattened(stored).items() if key not in given}
    return Config(**merge(nested(trusted(kept, checkpoint.user_files, trust)), changes))


def first_conflict(stored: Config, wanted: Config) -> str | None:
    """A key that differs, and that may not change within a run."""
    before, after = flattened(stored.as_dict()), flattened(wanted.as_dict())
    keys = sorted({*before, *after} - _MAY_CHANGE)
    return next((k for k in keys if _comparable(before.get(k)) != _comparable(after.get(k))), None)


def _refuse_conflicts(checkpoint: Checkpoint, resolved: Config) -> None:
    stored = Config(**checkpoint.config)
    if key := first_conflict(stored, resolved):
        before, after = (flattened(config.as_dict()).get(key) for config in (stored, resolved))
        raise InputError(
            f"cannot resume with {key} = {after!r}: the run has {before!r}. "
            "Leave it as it was, or start a new run with another --out."
        )


def _comparable(value: Any) -> Any:
    """A user's file may have moved along with the run."""
    if isinstance(value, list):
        return list(map(_comparable, value))
    if isinstance(value, str) and plugins.is_reference(value):
        return plugins.split_reference(value)[1]
    return value
