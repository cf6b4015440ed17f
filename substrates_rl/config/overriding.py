"""Lays changes over a config's values, so that each key changes just that key."""

from collections.abc import Mapping
from typing import Any

from substrates_rl import plugins
from substrates_rl._util.nesting import flattened
from substrates_rl.config.reward_list import listed, options_by_term, term_name

_WITH_OPTIONS = ("algorithm", "advantage", "league", "encoder", "core")
_TABLES_OF_NAMES = ("substrate_options", "early_options", "bonus", "fading")  # Keys may hold dots.


def overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merges `changes` into nested `values`. A plug-in's options go when the plug-in does."""
    merged, changes = dict(values), dict(changes)
    for key in (key for key in _WITH_OPTIONS if key in changes and key in merged):
        if _spelling(changes[key]) != _spelling(merged[key]):
            merged.pop(f"{key}_options", None)
    if merged.get("reward") and merged.get("reward_options"):
        reward = changes.get("reward", merged["reward"])
        by_term = options_by_term(merged["reward"], merged["reward_options"])
        kept = by_term.keys() & map(term_name, listed(reward))
        merged["reward_options"] = {name: by_term[name] for name in by_term if name in kept}
        if changes.get("reward_options"):
            by_term = options_by_term(reward, changes["reward_options"])
            changes["reward_options"] = {name: x for name, x in by_term.items() if x}
    for key, value in changes.items():
        old = merged.get(key)
        if not (isinstance(value, Mapping) and value and isinstance(old, dict)):
            merged[key] = value
        elif key in _TABLES_OF_NAMES:
            merged[key] = flattened(old) | flattened(dict(value))
        else:
            merged[key] = overridden(old, value)
    return merged


def _spelling(plugin: Any) -> str:
    return plugins.short_name(str(plugins.as_reference(plugin))).strip().lower()
