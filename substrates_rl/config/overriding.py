"""Lays changes over a config's values, so that each key changes just that key."""

from collections.abc import Mapping
from typing import Any

from substrates_rl import plugins
from substrates_rl._util.nesting import flattened, merge
from substrates_rl.config.reward_list import listed, options_by_term, term_name

_WITH_OPTIONS = ("algorithm", "advantage", "league", "encoder", "core")
_TABLES_OF_NAMES = ("substrate_options", "early_options", "bonus", "fading")  # Keys may hold dots.


def overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merges `changes` into nested `values`. A plug-in's options go when the plug-in does."""
    merged, changes = with_terms_aligned(values, changes)
    for key in (key for key in _WITH_OPTIONS if key in changes and key in merged):
        if _spelling(changes[key]) != _spelling(merged[key]):
            merged.pop(f"{key}_options", None)
    for key, value in changes.items():
        old = merged.get(key)
        if not (isinstance(value, Mapping) and value and isinstance(old, dict)):
            merged[key] = value
        elif key in _TABLES_OF_NAMES:
            merged[key] = flattened(old) | flattened(dict(value))
        else:
            merged[key] = overridden(old, value)
    return merged


def layered(file: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lays flags or a sweep's values over a file's. One plug-in for another keeps the options."""
    is_swap = len(listed(file.get("reward"))) == len(listed(changes.get("reward"))) == 1
    if is_swap and not file.get("reward_options", {}).keys() & map(
        term_name, listed(file["reward"])
    ):
        file = {**file, "reward": changes["reward"]}
    return merge(*with_terms_aligned(file, changes))


def with_terms_aligned(
    values: Mapping[str, Any], changes: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Puts both sides' reward options under their terms' names, and drops those of lost terms."""
    values, changes = dict(values), dict(changes)
    reward = changes.get("reward", values.get("reward"))
    if reward and changes.get("reward_options"):
        by_term = options_by_term(reward, changes["reward_options"])
        changes["reward_options"] = {name: x for name, x in by_term.items() if x}
    if values.get("reward_options") and (values.get("reward") or reward):
        by_term = options_by_term(values.get("reward") or reward, values["reward_options"])
        kept = set(map(term_name, listed(reward)))
        values["reward_options"] = {name: x for name, x in by_term.items() if name in kept}
    return values, changes


def _spelling(plugin: Any) -> str:
    return plugins.short_name(str(plugins.as_reference(plugin))).strip().lower()
