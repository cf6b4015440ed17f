"""Measures a finished episode: efficiency, sustainability, peace, and the user's own."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from scenarios import measures
from scenarios.spec import Scenario
from substrates_rl import plugins
from substrates_rl.engine.events import Event
from substrates_rl.errors import InputError
from substrates_rl.players.episodes import Episodes

SOCIAL = ("efficiency", "sustainability", "peace")
Values = dict[str, float | None]


@dataclasses.dataclass(frozen=True)
class Trace:
    """A finished episode, as a measure gets it.

    Attributes:
        rewards: The substrate's rewards, [step, seat].
        actions: [step, seat].
        present: Whether each player is on the map after each step, [step, seat].
        events: For each step, a list of (name, seat). The seat is None if the event names none.
        roles: Each seat's role.
        is_focal: [seat]. In training, false for co-players.
    """

    rewards: np.ndarray
    actions: np.ndarray
    present: np.ndarray
    events: list[list[Event]]
    roles: tuple[str, ...]
    is_focal: np.ndarray


def social_measures(episodes: Episodes, env: int, removes_players: bool) -> Values:
    rewards, present = episodes.reward_history(env), episodes.presence(env)
    return {
        "efficiency": measures.efficiency(rewards),
        "sustainability": measures.sustainability(rewards),
        "peace": measures.peace(present) if removes_players else None,
    }


def user_measures(
    references: Sequence[str], episodes: Episodes, env: int, scenario: Scenario
) -> Values:
    """Calls the user's measures on an episode that has kept its history."""
    values: Values = {}
    history = episodes.history[env] if episodes.history else []
    for reference in references:
        trace = Trace(
            episodes.reward_history(env),
            np.array([actions for actions, _ in history]),
            episodes.presence(env),
            [list(events) for _, events in history],
            scenario.roles,
            np.array(scenario.is_focal),
        )
        measure = load_measure(reference)
        with plugins.plugin_errors(reference, "measure an episode"):
            result = measure(trace)
        named = result if isinstance(result, Mapping) else {plugins.short_name(reference): result}
        for name, value in named.items():
            if str(name) in values:
                raise InputError(f"two measures are called {name!r}; rename one.")
            values[str(name)] = _as_number(value, reference)
    return values


def load_measure(reference: str) -> Callable[[Trace], Any]:
    if not plugins.is_reference(reference):
        raise InputError(
            f"a measure is FILE.py:name, not {reference!r}. Efficiency, equality, sustainability "
            "and peace are always measured."
        )
    measure = plugins.load_reference(reference)
    if isinstance(measure, type):
        with plugins.plugin_errors(reference, "be built with no arguments"):
            measure = measure()
    if not callable(measure):
        raise InputError(f"{reference} must be a function of a Trace, or a class with __call__.")
    return measure


def _as_number(value: Any, reference: str) -> float | None:
    if not (value is None or isinstance(value, numbers.Real | np.bool_)):
        raise InputError(
            f"{reference} must return a number, None, or a dict of these by name, not {value!r}."
        )
    return float(value) if value is not None and math.isfinite(value) else None
