"""The two forms of `reward` and `reward_options`: one name with its options, or a list."""

from collections.abc import Mapping
from typing import Any

from substrates_rl import plugins
from substrates_rl._util.nesting import flattened, merge
from substrates_rl.errors import InputError


def listed(reward: Any) -> list[Any]:
    references = plugins.as_reference(reward)
    return references if isinstance(references, list) else [references] if references else []


def term_name(reward: Any) -> str:
    """Returns the name under which a term has its options and its metric."""
    text = str(reward).strip()
    return plugins.short_name(text) if plugins.is_reference(text) else text.lower()


def options_by_term(reward: Any, options: Any) -> dict[str, Any]:
    """Returns each term's options by its name. Those under no name are the first term's."""
    names = list(map(term_name, listed(reward)))
    if not isinstance(options, Mapping):
        raise InputError(f"reward_options must be a table, not {options!r}.")
    if options and not names:
        raise InputError("reward_options needs a reward, such as --reward prosocial.")
    if twice := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f"two rewards are called {twice[0]}. Drop or rename one; a built-in one may be used "
            "again with a number, as in event_bonus_2."
        )
    named = {key: dict(x) for key, x in options.items() if key in names and isinstance(x, Mapping)}
    by_term = {name: named.get(name, {}) for name in names}
    if loose := {key: value for key, value in options.items() if key not in named}:
        for key in flattened(loose).keys() & flattened(by_term[names[0]]).keys():
            raise InputError(f"reward_options has both {key} and {names[0]}.{key}; keep one.")
        by_term[names[0]] = merge(by_term[names[0]], loose)
    return by_term


def in_plain_form(values: Mapping[str, Any]) -> dict[str, Any]:
    """Spells equal rewards alike: one term by its name, with its options directly beside it."""
    if "reward" not in values and not values.get("reward_options"):
        return dict(values)
    terms = listed(values.get("reward"))
    by_term = options_by_term(terms, values.get("reward_options", {}))
    if len(terms) == 1:
        reward, [options] = terms[0], by_term.values()
    else:
        reward, options = terms or None, {name: x for name, x in by_term.items() if x}
    is_given = options or "reward_options" in values
    return {**values, "reward": reward, **({"reward_options": options} if is_given else {})}
