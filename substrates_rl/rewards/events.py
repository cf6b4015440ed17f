"""Bonuses for the game's events."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl._util.nesting import flattened
from substrates_rl._util.wording import shown
from substrates_rl.engine.events import ByKind, Events, parse_event_pattern
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.rewards.counts import Counts
from substrates_rl.rewards.social import Prosocial, mixed
from substrates_rl.rewards.term import PerAgent, Transitions, check_shares

_MOST_LISTED = 20  # Values in a message.


class EventBonus(Prosocial):
    """Adds a bonus for each of a seat's events. An event that names no player pays every seat.

    Events are named as in the metrics. NAME/FIELD:VALUE asks for values of the engine's fields.

    Args:
        agents: The number of agents in the population.
        bonus: The amount for each event.
        fading: Amounts that shrink by `decay` each time a seat earns them in an episode, so that
            repeating an event endlessly cannot outweigh the substrate's rewards.
        decay: The factor by which each repeat shrinks a fading amount.
        mix: Shares the rewards before the bonuses are added, as `prosocial` does.
        among: Who shares them, as in `prosocial`.
        shared: The share of each bonus that all the seats divide equally.
    """

    def __init__(
        self,
        agents: int,
        bonus: Mapping[str, Any] | None = None,
        fading: Mapping[str, Any] | None = None,
        decay: float = 0.9,
        mix: PerAgent = 0.0,
        among: str = "all",
        shared: float = 0.0,
    ) -> None:
        super().__init__(agents, mix, among)
        self._bonus, self._fading = _by_event("bonus", bonus), _by_event("fading", fading)
        self.patterns = [*self._bonus, *self._fading]
        if not self.patterns:
            raise InputError("give a bonus for some event, as in bonus.zap.source=-1.")
        check_shares("event_bonus", decay=decay, shared=shared)
        self._decay, self._shared = decay, shared
        fields = [field for pattern in self.patterns for field in parse_event_pattern(pattern)[1]]
        self.event_fields = fields or None

    def allocate(self, envs: int, seats: int) -> None:
        bonus, fading = self._bonus.items(), self._fading
        self._amounts = ByKind(lambda kind: sum(x for name, x in bonus if kind.matches(name)))
        self._fades = ByKind(lambda kind: [kind.matches(name) for name in fading])
        self._counts = Counts(envs, seats)

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        self._counts.clear(envs)

    def apply(self, steps: Transitions) -> np.ndarray:
        rewards = super().apply(steps)
        if not len((events := steps.events).env):
            return rewards
        amounts = self._amounts(events).astype(float)
        if self._fading:
            matched, pattern = self._fades(events).nonzero()
            counts = self._counts.add(
                events.env[matched], events.seat[matched], pattern, steps.steps
            )
            fading = np.array(list(self._fading.values()))[pattern] * self._decay ** (counts - 1)
            np.add.at(amounts, matched, fading)
        bonuses = by_seat(events, amounts, steps.rewards.shape)
        return rewards + (mixed(bonuses, self._shared) if self._shared else bonuses)


def by_seat(events: Events, amounts: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Sums an amount for each event to [env, seat]."""
    sums = np.zeros((shape[0], shape[1] + 1))
    np.add.at(sums, (events.env, events.seat), amounts)
    return sums[:, :-1] + sums[:, -1:]


def check_names(patterns: Iterable[str], substrate: Substrate) -> None:
    """Raises an `InputError` for an event or a field that the substrate's Lua does not have."""
    known = substrate.event_fields() or {}
    for name, fields in map(parse_event_pattern, patterns if known else ()):
        if name not in known:
            raise unknown_name(f"event in {substrate.name}:", name, known.keys())
        for field in sorted(fields.keys() - known[name]):
            raise unknown_name(f"field of {name}:", field, known[name])


def refuse_idle_events(
    term: str, patterns: Iterable[str], games: Sequence[Substrate], roles: tuple[str, ...]
) -> None:
    """Raises an `InputError` if a bonus could be paid in none of `games`."""
    known = [events for game in games if (events := game.possible_events(roles)) is not None]
    for pattern in patterns if known else ():
        name, conditions = parse_event_pattern(pattern)
        problem = f"{term} has {pattern!r}, which never occurs in {shown(games[0].name)}"
        if not any(name in events for events in known):
            raise InputError(f"{problem}. Its events are: {', '.join(sorted(known[0])) or 'none'}.")
        for field, value in conditions.items():
            calls = [call for events in known for call in events.get(name, {}).get(field, ())]
            if calls and not any(call.allow(value) for call in calls):
                raise _idle_value(problem, field, value, {x for call in calls for x in call.listed})


def _idle_value(problem: str, field: str, value: str, listed: set[str]) -> InputError:
    if len(listed) > _MOST_LISTED:
        return InputError(f"{problem}: {unknown_name(field, value, listed)}")
    return InputError(f"{problem}: {field} is {' or '.join(sorted(listed)) or 'a number'}.")


def _by_event(option: str, table: Mapping[str, Any] | None) -> dict[str, float]:
    """Flattens an option to {event: amount}. TOML parses `zap.source = 1` as a nested table."""
    amounts = flattened(dict(table or {})) if isinstance(table, Mapping | None) else {"": None}
    if not all(type(x) in (int, float) for x in amounts.values()):
        raise InputError(
            f"{option} must give numbers for events, as in {option}.zap.source=-1, not {table}."
        )
    for name in amounts:
        if not all(":" in condition for condition in name.split("/")[1:]):
            raise InputError(f"a bonus is for EVENT, or EVENT/FIELD:VALUE, unlike {name!r}.")
    return amounts
