"""What may and may not change when a run goes on from its checkpoint."""

from typing import Any

from substrates_rl import plugins
from substrates_rl.agents.checkpoint import Checkpoint
from substrates_rl.agents.population import trusted_network_settings
from substrates_rl.errors import InputError
from substrates_rl.training.config import Config, merge

_BUDGET = ("steps", "seconds")
_MAY_CHANGE = {*_BUDGET, "workers", "device", "checkpoint_seconds", "keep_checkpoints"}


def resumed_config(checkpoint: Checkpoint, config: Config, trust: plugins.Trust) -> Config:
    """The stored config, with the fields that were set in `config` laid over it."""
    changes = config.model_dump(exclude_unset=True, exclude_none=True)
    stored = dict(checkpoint.config)
    if any(key in changes for key in _BUDGET):
        stored = {key: value for key, value in stored.items() if key not in _BUDGET}
    if "encoder" not in changes.get("network", {}):
        stored["network"] = dict(trusted_network_settings(checkpoint, trust))
    return Config(**merge(stored, changes))


def refuse_conflicts(checkpoint: Checkpoint, resolved: Config) -> None:
    before, after = _flat(Config(**checkpoint.config).as_dict()), _flat(resolved.as_dict())
    for key in sorted({*before, *after} - _MAY_CHANGE):
        if _comparable(before.get(key)) != _comparable(after.get(key)):
            raise InputError(
                f"cannot resume with {key} = {after.get(key)!r}: the run has {before.get(key)!r}. "
                "Leave it as it was, or start a new run with another --out."
            )


def _flat(values: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_table = isinstance(value, dict)
        flat |= (
            {f"{key}.{name}": item for name, item in value.items()} if is_table else {key: value}
        )
    return flat


def _comparable(value: Any) -> Any:
    """A user's file may have moved along with the run."""
    if isinstance(value, str) and plugins.is_reference(value):
        return plugins.split_reference(value)[1]
    return value
