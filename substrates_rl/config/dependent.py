"""The settings that do nothing without another one."""

import functools
from collections.abc import Collection, Mapping
from typing import Any

# Each key needs one of these to differ from its default.
_NEEDS = {
    "early_share": ("early_options",),
    "evaluate_episodes": ("evaluate_steps",),
    "origin_cost": ("init_from",),
    "origin_until": ("origin_cost", "init_from"),
    "strangers": ("evaluate_steps",),
    "teaching.until": ("teaching.cost", "teaching.final_cost"),
    "league_options.final_advice": ("league_options.advice",),
    "co_players.weights": ("co_players.seats",),
    "replay.retrace_lambda": ("replay.estimator",),
    "replay.priority_exponent": ("replay.sampler",),
    "replay.importance_exponent": ("replay.sampler",),
}


def idle_keys(changed: Mapping[str, Any]) -> dict[str, str]:
    """Says why each key has no effect. `changed` has a config's values that are not defaults."""

    def value(key: str) -> Any:
        return functools.reduce(lambda table, name: table.get(name, {}), key.split("."), changed)

    return {
        key: f"{key} has no effect without {' or '.join(needs)}. Set that too, or leave it out."
        for key, needs in _NEEDS.items()
        if value(key) and not any(map(value, needs))
    }


def without_keys(
    values: Mapping[str, Any], keys: Collection[str], path: str = ""
) -> dict[str, Any]:
    return {
        name: without_keys(value, keys, f"{path}{name}.") if isinstance(value, dict) else value
        for name, value in values.items()
        if path + name not in keys
    }
