"""The preferences of diverse partners: what they can be about, and how they are drawn.

Preferences are a vector. Element 0 is the social value orientation (McKee et al., 2020), in right
angles. Each later one is a liking, from -1 to 1, for one kind of event (after Yu et al., 2023).
"""

from collections.abc import Iterable, Mapping

import numpy as np

from substrates_rl.config.league import PartnerStyle
from substrates_rl.engine.events import event_name
from substrates_rl.leagues.partners import SwitchRule

PREFERENCES = 24
Preferences = tuple[float, ...]
_HOSTILE, _SELFISH, KIND = -0.5, 0.0, 2 / 3  # Social value orientations.
_CANDIDATES = 8  # For the preferences of a reciprocator.


def draw_preferences(
    kinds: Mapping[str, float], style: PartnerStyle, generator: np.random.Generator
) -> Preferences:
    """Draws a social value orientation, or likings. `kinds` gives the count of each one's event."""
    preferences = np.zeros(PREFERENCES)
    if kinds and generator.random() < style.specialists:
        preferences[1 : len(kinds) + 1] = _draw_likings(kinds, generator)
    else:
        preferences[0] = generator.choice([_HOSTILE, _SELFISH, KIND, KIND])
    return tuple(preferences.tolist())


def draw_switch_rule(
    kinds: Mapping[str, float],
    benefits: Mapping[Preferences, float],
    style: PartnerStyle,
    generator: np.random.Generator,
) -> SwitchRule:
    """Draws a steady partner, one that switches on a timer, or a reciprocator.

    `benefits` says what the others gain from a player's preferences.
    """
    drawn = [draw_preferences(kinds, style, generator) for _ in range(_CANDIDATES)]
    if generator.random() < style.reciprocators:
        drawn.sort(key=lambda preferences: (benefits.get(preferences, 0), preferences))
        patience, grudge = generator.choice([1, 1, 2, 3]), generator.choice([0, 100, 300])
        return SwitchRule(drawn[-1], drawn[0], patience=int(patience), grudge=int(grudge))
    if generator.random() < style.switchers:
        return SwitchRule(drawn[0], drawn[1], switch_step=int(generator.integers(1, 9)) * 100)
    return SwitchRule(drawn[0], drawn[0])


def _draw_likings(kinds: Mapping[str, float], generator: np.random.Generator) -> np.ndarray:
    """Draws an event, and a favourite among its kinds. Returns the likings for all `kinds`.

    The likings add up to 0: if they cost more than they pay, partners learn to avoid the event
    before they learn to tell its kinds apart. An event of one kind is liked, or disliked.
    """
    counts = {event_name(kind): count for kind, count in kinds.items()}
    weights = np.array(list(counts.values()))
    name = generator.choice(list(counts), p=weights / weights.sum())
    elements = [index for index, kind in enumerate(kinds) if event_name(kind) == name]
    likings = np.zeros(len(kinds))
    if len(elements) == 1:
        likings[elements] = generator.choice([1, -1])
    else:
        likings[elements] = -1 / (len(elements) - 1)
        likings[generator.choice(elements)] = 1
    return likings


def name_of(preferences: Preferences, kinds: Iterable[str]) -> str:
    likings = dict(zip(kinds, preferences[1:], strict=False))
    liked = [kind for kind, liking in likings.items() if liking > 0]
    disliked = [kind for kind, liking in likings.items() if liking < 0]
    if liked or disliked:
        return f"+{liked[0]}" if liked else f"-{disliked[0]}"
    return f"{90 * preferences[0]:.0f}°"


def describe(rule: SwitchRule, kinds: Iterable[str]) -> str:
    first, second = name_of(rule.first, kinds), name_of(rule.second, kinds)
    if rule.patience:
        end = f"for {rule.grudge} steps" if rule.grudge else "for good"
        return f"{first}, after harm {rule.patience} {second} {end}"
    return f"{first}, from step {rule.switch_step} {second}" if rule.switch_step else first
