"""Converts the keys that releases up to 0.2.0 stored in configs and sweeps to today's.

Such a key may lie over a recipe or a config that is already in today's form. It then changes what
stands for it there.
"""

import contextlib
from collections.abc import Mapping
from typing import Any

from substrates_rl._util.nesting import flattened
from substrates_rl.config.league import STYLES, PartnerStyle, as_style
from substrates_rl.config.reward_list import listed, options_by_term
from substrates_rl.config.schedule import parse_steps
from substrates_rl.errors import InputError, unknown_name

Values = dict[str, Any]
_OPTION_OF = {"novelty": "bonus", "roaming": "bonus", "approach": "bonus", "stock": "worth"}
_SHAPING = {"hints": {}, "novelty": 0, "roaming": 0, "approach": 0, "stock": []}
_SHAPING_DEFAULTS = {**_SHAPING, "until": 0.8, "remainder": 0, "mix": 0}
_STYLE = {
    "tastes": "specialists",
    "taste": "event_bonus",
    "curiosity": "exploration_bonus",
    "zeal": "reward_bonus",
    "decay": "bonus_decay",
    **{key: key for key in ("reciprocators", "switchers", "prediction_cost")},
}
RETIRED_KEYS = (
    *(f"shaping.{key}" for key in _SHAPING_DEFAULTS),
    *("ppo.anneal_share", "ppo.anneal_seconds"),
)


def migrated_config(values: Mapping[str, Any]) -> Values:
    """Leaves a config in today's form as it is."""
    config = dict(values)
    if isinstance(config.get("ppo"), Mapping):
        config["ppo"] = ppo = dict(config["ppo"])
        share, seconds = ppo.pop("anneal_share", None), ppo.pop("anneal_seconds", None)
        if (share or seconds) and not _is_a_count(ppo.get("anneal_steps")):
            ppo.pop("anneal_steps", None)
            if span := (seconds and f"{seconds}s") or (share != 1 and share):
                ppo["anneal_steps"] = span
    is_diverse = str(config.get("league")).strip().lower() in ("diverse", "hardest")
    if is_diverse and isinstance(config.get("league_options"), Mapping):
        config["league_options"] = migrated_league_options(config["league_options"])
    if "shaping" not in config:
        return config
    table = config.pop("shaping")
    if not isinstance(table, Mapping):
        raise InputError(f"shaping must be a table, not {table!r}.")
    if table.keys() == _SHAPING_DEFAULTS.keys():  # A run's config has every key, used or not.
        is_used = any(map(table.get, _SHAPING))
        used = {key: x for key, x in table.items() if x != _SHAPING_DEFAULTS[key]}
        return _with_shaping(config, used) if is_used else config
    return _with_shaping(config, table or _SHAPING)


def migrated_league_options(values: Mapping[str, Any]) -> Values:
    options = dict(values)
    if (share := options.pop("partner_share", 0)) and not _is_a_count(options.get("partner_steps")):
        options["partner_steps"] = share
    if changes := {new: options.pop(old) for old, new in _STYLE.items() if old in options}:
        style = as_style(options.get("style", {})).replace(**changes)
        names = [name for name, fields in STYLES.items() if PartnerStyle(**fields) == style]
        options["style"] = names[0] if names else style.model_dump(exclude_defaults=True)
    return options


def shaping_terms(config: Mapping[str, Any]) -> dict[str, Values]:
    """Returns the options of the terms that stand for a `[shaping]` table, by name."""
    by_term = options_by_term(config.get("reward"), config.get("reward_options", {}))
    names = (*_OPTION_OF, "event_bonus", "event_bonus_2")
    return {name: x for name, x in by_term.items() if name in names and "until" in x}


def _is_a_count(span: Any) -> bool:
    """A number of steps came before a share, where a config gave both."""
    with contextlib.suppress(ValueError):
        return isinstance(parse_steps(span), int)
    return False


def _with_shaping(config: Values, table: Mapping[str, Any]) -> Values:
    for key in table.keys() - _SHAPING_DEFAULTS.keys():
        raise unknown_name("config key", f"shaping.{key}", RETIRED_KEYS)
    by_term = options_by_term(config.get("reward"), config.get("reward_options", {}))
    references = dict(zip(by_term, listed(config.get("reward")), strict=True))
    terms = shaping_terms(config)
    others = {name: x for name, x in by_term.items() if name not in terms}
    if not terms and not table.keys() & _SHAPING.keys():
        raise InputError(
            f"shaping.{min(table)} has no effect without a bonus. Bonuses are terms of `reward`, "
            "each with its own `until` in reward_options."
        )
    earlier = next(iter(terms.values()), {"until": _SHAPING_DEFAULTS["until"]})
    schedule = {"until": table.get("until", earlier["until"])}
    schedule["final_weight"] = table.get("remainder", earlier.get("final_weight"))
    hints = "event_bonus_2" if "event_bonus" in others else "event_bonus"
    if "hints" in table:
        amounts = table["hints"]
        if amounts and isinstance(amounts, dict):
            amounts = flattened(terms.get(hints, {}).get("bonus", {})) | flattened(amounts)
        terms[hints] = terms.get(hints, {}) | {"bonus": amounts}
    if hints in terms and "mix" in table:
        terms[hints] |= {"shared": table["mix"]}
    for name in (name for name in ("stock", "novelty", "roaming", "approach") if name in table):
        terms[name] = {_OPTION_OF[name]: list(table[name]) if name == "stock" else table[name]}
    for name, options in terms.items():
        if any(map(options.get, ("bonus", "fading", "worth"))):
            others[name] = {
                key: x for key, x in (options | schedule).items() if x or key == "decay"
            }
    return config | {"reward": [references.get(x, x) for x in others], "reward_options": others}
