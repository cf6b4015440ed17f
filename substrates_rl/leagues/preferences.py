"""The preferences of diverse partners: what they can be about, and how they are drawn.

Preferences are a vector. Element 0 is the social value orientation (McKee et al., 2020), in right
angles. Each later one is a liking, from -1 to 1, for one kind of event (after Yu et al., 2023).
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.events import event_name
from substrates_rl.leagues.partners import Conduct

PREFERENCES = 24
Preferences = tuple[float, ...]
_HOSTILE, _SELFISH, KIND = -0.5, 0.0, 2 / 3  # Social value orientations.


def draw_preferences(
    kinds: Mapping[str, float], options: DiverseOptions, generator: np.random.Generator
) -> Preferences:
    """Draws a social value orientation, or tastes. `kinds` gives the count of each one's event."""
    if kinds and generator.random() < options.tastes:
        return _draw_tastes(kinds, generator)[0]
    return _orientation(generator.choice([_HOSTILE, _SELFISH, KIND, KIND]))


def draw_conduct(
    kinds: Mapping[str, float], options: DiverseOptions, generator: np.random.Generator
) -> Conduct:
    """Draws a steady partner, one that switches on a timer, or a reciprocator."""
    first, second = (draw_preferences(kinds, options, generator) for _ in range(2))
    if generator.random() < options.reciprocators:
        has_tastes = any(first[1:])
        tempers = _orientation(KIND), _orientation(_HOSTILE)
        calm, angry = _draw_tastes(kinds, generator) if has_tastes else tempers
        patience, grudge = generator.choice([1, 1, 2, 3]), generator.choice([0, 100, 300])
        return Conduct(calm, angry, patience=int(patience), grudge=int(grudge))
    if generator.random() < options.switchers:
        return Conduct(first, second, switch_step=int(generator.integers(1, 9)) * 100)
    return Conduct(first, first)


def _orientation(angle: float) -> Preferences:
    return (float(angle), *(0.0,) * (PREFERENCES - 1))


def _draw_tastes(
    kinds: Mapping[str, float], generator: np.random.Generator
) -> tuple[Preferences, Preferences]:
    """Draws two different tastes for one event. Each has one favourite among the event's kinds.

    The likings add up to 0: if they cost more than they pay, partners learn to avoid the event
    before they learn to tell its kinds apart. An event of one kind is liked, or disliked.
    """
    counts = {event_name(kind): count for kind, count in kinds.items()}
    weights = np.sqrt(list(counts.values()))
    name = generator.choice(list(counts), p=weights / weights.sum())
    elements = [index for index, kind in enumerate(kinds, 1) if event_name(kind) == name]
    tastes = np.zeros((2, PREFERENCES))
    if len(elements) == 1:
        tastes[:, elements[0]] = generator.permutation([1, -1])
    else:
        tastes[:, elements] = -1 / (len(elements) - 1)
        tastes[[0, 1], generator.choice(elements, 2, replace=False)] = 1
    return tuple(tastes[0].tolist()), tuple(tastes[1].tolist())


def describe(conduct: Conduct, kinds: Iterable[str]) -> str:
    def text(preferences: Sequence[float]) -> str:
        likings = dict(zip(kinds, preferences[1:], strict=False))
        liked = [kind for kind, liking in likings.items() if liking > 0]
        disliked = [kind for kind, liking in likings.items() if liking < 0]
        if liked or disliked:
            return f"+{liked[0]}" if liked else f"-{disliked[0]}"
        return f"{90 * preferences[0]:.0f}°"

    if conduct.patience:
        end = f"for {conduct.grudge} steps" if conduct.grudge else "for good"
        return f"{text(conduct.first)}, after harm {conduct.patience} {text(conduct.second)} {end}"
    if conduct.switch_step:
        return f"{text(conduct.first)}, from step {conduct.switch_step} {text(conduct.second)}"
    return text(conduct.first)


def others_rewards(rewards: np.ndarray) -> np.ndarray:
    """Returns, for each seat, the mean of the other seats' rewards in one step.

    For a seat that is paid together with some others, the mean is over those alone: in a matrix
    game, that is the one whom it met.
    """
    earners = np.count_nonzero(rewards)
    among = np.where((rewards != 0) & (earners > 1), earners, len(rewards)) - 1
    return (rewards.sum() - rewards) / np.maximum(among, 1)


def is_harmed(rewards: np.ndarray) -> np.ndarray:
    """Returns which seats lost reward in one step, or were paid under half of what another was."""
    return (rewards < 0) | ((rewards > 0) & (rewards < rewards.max() / 2))
