"""Checks what may and may not change when a run resumes from its checkpoint."""

import warnings
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl._util.nesting import flattened, merge, nested
from substrates_rl.config.overriding import with_terms_aligned
from substrates_rl.config.recipes import over_recipe
from substrates_rl.config.schema import Config, as_config, with_tables
from substrates_rl.errors import InputError
from substrates_rl.planning.resolve import ResolvedConfig, resolve
from substrates_rl.plugins.identity import (
    CLASS,
    MAIN_FILE,
    WEIGHTS,
    Source,
    changed_part,
    describe_change,
    texts_by_place,
)
from substrates_rl.plugins.objects import has_no_file
from substrates_rl.plugins.references import is_reference
from substrates_rl.plugins.run_reference import RUN_PREFIX
from substrates_rl.plugins.trust import Trust, trusted
from substrates_rl.runs.checkpoint import Checkpoint, checkpoint_paths, load_checkpoint
from substrates_rl.runs.folder import run_files
from substrates_rl.runs.migrations.recipes import reading_of
from substrates_rl.runs.naming import ORIGIN, pinned_path

Changes = Mapping[str, Any]  # The values that the user gave, as in a config file.
_BUDGET = ("steps", "seconds")
_MAY_CHANGE = {
    *(*_BUDGET, "workers", "device", "checkpoint_seconds", "keep_checkpoints"),
    *("snapshot_steps", "evaluate_steps", "count_events", "co_players.bots", "replay.save"),
    *("measures", "wandb", "strangers", "schedule_steps", "schedule_seconds"),
}


def checkpoint_to_resume(folder: Path, changes: Changes) -> Checkpoint | None:
    """Loads the newest checkpoint. Returns None if there is no run and `changes` can start one."""
    is_new = folder.is_dir() and not run_files(folder)
    if is_new and "substrate" in as_config(changes).model_fields_set:
        warnings.warn(f"{folder} has no checkpoint yet, so the run starts anew.", stacklevel=3)
        return None
    return load_checkpoint(folder)


def changes_in(config: Config | Changes) -> Changes:
    """Returns only the values that were set."""
    if isinstance(config, Config):
        return config.model_dump(exclude_unset=True, exclude_none=True)
    return config


def resolve_resumed(
    folder: Path, checkpoint: Checkpoint, wanted: Config | Changes, trust: Trust
) -> ResolvedConfig:
    """Resolves the stored config with the values that `wanted` sets.

    Raises:
        InputError: If a setting, a file or a co-player differs, and may not change within a run.
    """
    stored = Config(**checkpoint.config)
    changes = changes_in(wanted)
    changes = with_tables(changes, changes.get("algorithm", stored.algorithm))
    if not isinstance(wanted, Config):
        is_earlier = checkpoint.provenance.versions is None
        changes = reading_of(changes, stored, is_earlier).of(changes, stored)
    values, changes = with_terms_aligned(checkpoint.config, _with_recipe(changes, stored))
    given, kept = flattened(changes), flattened(values)
    left_out = {*given, *(_BUDGET if given.keys() & _BUDGET else ())}
    if "players" in given and given["players"] != kept.get("players"):
        left_out.add("roles")  # So that the message names the setting that was changed.
    kept = {key: value for key, value in kept.items() if key not in left_out}
    config = Config(**merge(nested(trusted(kept, checkpoint.user_files, trust)), changes))
    for idle, reason in config.idle_settings().items():
        if idle in given and idle not in stored.idle_settings():
            raise InputError(reason)
    if checkpoint.updates and _has_schedules(stored):
        config = _keeping_schedules(config, stored, given)
    resolved = resolve(config, trust=trust, pins=_pins(folder, checkpoint), resumed=checkpoint)
    if key := first_conflict(stored, resolved.config):
        before, after = (flattened(x.as_dict()).get(key) for x in (stored, resolved.config))
        raise InputError(
            f"cannot resume with {key} = {after!r}: the run has {before!r}. "
            "Leave it as it was, or start a new run with another --out."
        )
    _check_sources(checkpoint, resolved, given)
    return resolved


def clean_folder(folder: Path, resumed: Checkpoint | None) -> None:
    """Removes partial files, and renames damaged checkpoints so they do not count as the newest."""
    files.remove_partial_files(folder)
    for path in checkpoint_paths(folder):
        if resumed and path.name > resumed.path.name:
            path.replace(path.with_suffix(".damaged"))


def first_conflict(stored: Config, wanted: Config) -> str | None:
    """Returns the first key that differs and may not change within a run, or None."""
    before, after = flattened(stored.as_dict()), flattened(wanted.as_dict())
    keys = sorted({*before, *after} - _MAY_CHANGE - stored.idle_settings().keys())
    return next((k for k in keys if _comparable(before.get(k)) != _comparable(after.get(k))), None)


def _has_schedules(config: Config) -> bool:
    """A user's reward or league may follow the budget too."""
    steady = ("prosocial", "event_bonus", "inequity_aversion")
    terms_change = any(name not in steady or "until" in x for name, x in config.reward_terms)
    anneals = (config.ppo.final_learning_rate, config.ppo.final_entropy_cost) != (None, None)
    anneals &= not isinstance(config.ppo.anneal_steps, int | str)
    anneals |= isinstance(config.ppo.learning_rate_warmup, float)
    aids_fade = (
        config.teaching.is_used or config.early_options or config.league not in (None, "past")
    )
    origin_fades = config.origin_cost and isinstance(config.origin_until, float)
    return bool(terms_change or anneals or aids_fade or origin_fades)


def _keeping_schedules(config: Config, stored: Config, given: Collection[str]) -> Config:
    """A longer budget leaves the schedules where they were, so that none of them runs backwards."""
    keys = "schedule_steps", "schedule_seconds"
    limits = zip(keys, stored.schedule_budget, config.schedule_budget, strict=True)
    kept = {key: was for key, was, now in limits if was and (not now or now > was)}
    return config if any(key in given for key in keys) else config.replace(**kept)


def _with_recipe(changes: dict[str, Any], stored: Config) -> dict[str, Any]:
    if isinstance(changes.get("recipe"), str):
        return over_recipe({"algorithm": stored.algorithm, **changes}, stored.substrate)
    return changes


def _pins(folder: Path, checkpoint: Checkpoint) -> dict[str, Path]:
    texts = texts_by_place(checkpoint.config)
    paths = {
        texts[place]: pinned_path(folder, source[WEIGHTS])
        for place, source in checkpoint.sources.items()
        if WEIGHTS in source
    }
    origin = {name: folder / ORIGIN} if (name := checkpoint.config.get("init_from")) else {}
    return origin | {entry: path for entry, path in paths.items() if path.exists()}


def _check_sources(
    checkpoint: Checkpoint, resolved: ResolvedConfig, given: Collection[str]
) -> None:
    """Compares content hashes. An edit is a warning if trusted or given as a class, or an error."""
    before, after = texts_by_place(checkpoint.config), texts_by_place(resolved.config.as_dict())
    for place, source in resolved.sources.items():
        if place.startswith("measures."):  # They do not affect what is learned.
            continue
        was, now = before[place], after[place]
        if WEIGHTS in source and place not in checkpoint.sources and was != now:
            warnings.warn(
                f"the run has no hash of {was}, so {now} is assumed to match.", stacklevel=2
            )
        if not (part := changed_part(checkpoint.sources.get(place, {}), source)):
            continue
        if part == WEIGHTS:
            raise InputError(
                f"cannot resume with the co-player {now}: its weights are not those that the run "
                "was trained with. Name that checkpoint as run:FOLDER@STEP, or leave co_players "
                "out."
            )
        change = describe_change(now, part)
        is_named = place in given or place.rpartition(".")[0] in given
        is_same_class = CLASS in source and (was == now or has_no_file(now))
        if not is_reference(now) or (is_named and not is_same_class):
            way_on = (
                f" To resume with it anyway, leave {place} out and --trust the file."
                * is_reference(now)
            )
            raise InputError(
                f"cannot resume: {change} is not what the run was trained with. Restore it, or "
                f"start a new run with another --out.{way_on}"
            )
        if (
            is_named
            or MAIN_FILE not in source
            or changed_part(_main(checkpoint.sources[place]), source) is None
        ):
            warnings.warn(f"{change} has changed since the run was trained.", stacklevel=2)


def _main(source: Source) -> Source:
    """Returns only the main file's hash, whose change `trusted` has already warned of."""
    return {part: sha256 for part, sha256 in source.items() if part == MAIN_FILE}


def _comparable(value: Any) -> Any:
    """Drops the paths of files and runs, which may move. `_check_sources` compares content."""
    if isinstance(value, list):
        return list(map(_comparable, value))
    if isinstance(value, str) and value.startswith(RUN_PREFIX):
        return RUN_PREFIX
    return plugins.short_name(value) if isinstance(value, str) and is_reference(value) else value
