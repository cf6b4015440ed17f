"""Converts the keys that releases up to 0.2.0 stored in configs and sweeps to today's."""

from collections.abc import Mapping
from typing import Any

from substrates_rl._util.nesting import flattened
from substrates_rl.config.league import STYLES, PartnerStyle
from substrates_rl.config.reward_list import listed, options_by_term
from substrates_rl.errors import InputError, unknown_name

Values = dict[str, Any]
_BONUSES = ("hints", "novelty", "roaming", "approach", "stock")
_SHAPING = (*_BONUSES, "until", "remainder", "mix")
_STYLE = {
    "tastes": "specialists",
    "taste": "event_bonus",
    "curiosity": "exploration_bonus",
    "zeal": "reward_bonus",
    "decay": "bonus_decay",
    **{key: key for key in ("reciprocators", "switchers", "prediction_cost")},
}
RETIRED_KEYS = (*(f"shaping.{key}" for key in _SHAPING), "ppo.anneal_share", "ppo.anneal_seconds")


def migrated_config(values: Mapping[str, Any]) -> Values:
    """Leaves a config in today's form as it is."""
    config = dict(values)
    if isinstance(config.get("ppo"), Mapping):
        config["ppo"] = _with_one_span(dict(config["ppo"]))
    is_diverse = str(config.get("league")).strip().lower() in ("diverse", "hardest")
    if is_diverse and isinstance(config.get("league_options"), Mapping):
        config["league_options"] = migrated_league_options(config["league_options"])
    shaping = config.pop("shaping", {})
    if not isinstance(shaping, Mapping):
        raise InputError(f"shaping must be a table, not {shaping!r}.")
    if not (names := listed(config.get("reward"))) and not shaping:
        return config
    by_term = options_by_term(names, config.get("reward_options", {}))
    terms = dict(zip(by_term, names, strict=True))
    if {"mix", "among"} & by_term.get("event_bonus", {}).keys():
        sharing = {"mix": 0} | by_term["event_bonus"]
        by_term["event_bonus"] = {k: x for k, x in sharing.items() if k not in ("mix", "among")}
        if sharing["mix"]:
            by_term["prosocial"] = {key: sharing[key] for key in ("mix", "among") if key in sharing}
            terms = {"prosocial": "prosocial"} | terms
    elif not any(shaping.get(key) for key in _BONUSES):
        _check_shaping(shaping)
        return config
    for name, options in _shaping_terms(shaping).items():
        key = f"{name}_2" if name == "event_bonus" and name in terms else name
        terms[key], by_term[key] = key, options
    return config | {"reward": list(terms.values()), "reward_options": by_term}


def migrated_league_options(values: Mapping[str, Any]) -> Values:
    options = dict(values)
    if "partner_share" in options:
        share = options.pop("partner_share")
        options["partner_steps"] = options.get("partner_steps") or share
    if style := {new: options.pop(old) for old, new in _STYLE.items() if old in options}:
        earlier = options.get("style", {})
        style = (STYLES.get(earlier, {}) if isinstance(earlier, str) else earlier) | style
        names = [name for name, x in STYLES.items() if PartnerStyle(**x) == PartnerStyle(**style)]
        options["style"] = names[0] if names else style
    return options


def _with_one_span(ppo: Values) -> Values:
    share, seconds = ppo.pop("anneal_share", None), ppo.pop("anneal_seconds", None)
    if span := ppo.get("anneal_steps") or (seconds and f"{seconds}s") or (share != 1 and share):
        ppo["anneal_steps"] = span
    return ppo


def _check_shaping(shaping: Mapping[str, Any]) -> None:
    for key in shaping.keys() - set(_SHAPING):
        raise unknown_name("config key", f"shaping.{key}", RETIRED_KEYS)
    is_stored = "novelty" in shaping  # A run's config has every key, used or not.
    if shaping and not is_stored and not any(shaping.get(key) for key in _BONUSES):
        raise InputError(
            f"shaping.{min(shaping)} has no effect without a bonus. Bonuses are terms of `reward`, "
            "each with its own `until` in reward_options."
        )


def _shaping_terms(shaping: Mapping[str, Any]) -> dict[str, Values]:
    _check_shaping(shaping)
    terms: dict[str, Values] = {}
    if hints := shaping.get("hints"):
        terms["event_bonus"] = {"bonus": flattened(hints) if isinstance(hints, dict) else hints}
        terms["event_bonus"] |= {"shared": shaping["mix"]} if shaping.get("mix") else {}
    if stock := shaping.get("stock"):
        terms["stock"] = {"worth": list(stock)}
    terms |= {key: {"bonus": shaping[key]} for key in _BONUSES[1:4] if shaping.get(key)}
    schedule = {"until": shaping.get("until", 0.8)}
    schedule |= {"final_weight": shaping["remainder"]} if shaping.get("remainder") else {}
    is_constant = shaping.get("remainder") == 1
    return {name: options if is_constant else options | schedule for name, options in terms.items()}
