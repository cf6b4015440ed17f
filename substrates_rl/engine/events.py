"""Reads the engine's events into arrays of environment, seat and kind."""

import functools
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

_ONE_PLAYER = {b"player", b"player_index"}
_PLAYER_WITH_PART = re.compile(
    r"(source|target)|player_([ab])|player_([abLR])_index|(\w+)_player_(?:index|idx)"
    r"|(gifter|receipient)_index"
)
_CATEGORY = re.compile(rb"(class|type|colou?r|item|name|side)$", re.I)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")


RawEvent = tuple[str, list[Any]]  # As the engine gives it: a name, and keys and values in turn.
Fields = tuple[tuple[str, str], ...]
NO_PLAYER = -1


class Event(NamedTuple):
    name: str
    seat: int | None  # None if it names no player. Its name then starts with `world.`.


class EventKind(NamedTuple):
    name: str  # As in the metrics.
    details: Fields = ()  # Its words and its categories, such as `item` and `ore_type`.
    numbers: Fields = ()  # Any other fields that were asked for.

    @property
    def with_category(self) -> str:
        """Adds the last field that is named like a category, as in `collected_resource:1`.

        If the event also gives the player's own, as in coins, that is `own` or `other`.
        """
        details, category = dict(self.details), ""
        for field, value in self.details:
            if _CATEGORY.search(field.encode()):
                players = details.get(f"player_{field}")
                category = (
                    f":{value if players is None else 'own' if players == value else 'other'}"
                )
        return self.name + category

    def matches(self, pattern: str) -> bool:
        name, wanted = parse_event_pattern(pattern)
        found = {field: plain_value(value) for field, value in self.details + self.numbers}
        return name == self.name and all(found.get(k) == plain_value(x) for k, x in wanted.items())


class Events(NamedTuple):
    """One step's events in a batch, by environment. One with several players is listed for each.

    Attributes:
        env: Each event's environment.
        seat: Its player's seat, or -1 if it names none.
        kind: Its index in `kinds`.
        kinds: Every kind so far. It only grows, and its order means nothing.
    """

    env: np.ndarray
    seat: np.ndarray
    kind: np.ndarray
    kinds: list[EventKind]

    def of(self, env: int) -> "Events":
        """Returns one environment's events, as those of a batch of one."""
        here = self.env == env
        return Events(self.env[here] - env, self.seat[here], self.kind[here], self.kinds)

    def named(self, env: int) -> list[Event]:
        """Lists one environment's events as (name, seat)."""
        if not len(self.env):
            return []
        rows = zip(self.env.tolist(), self.seat.tolist(), self.kind.tolist(), strict=True)
        return [
            Event(self.kinds[kind].name, None if seat == NO_PLAYER else seat)
            for place, seat, kind in rows
            if place == env
        ]


class EventKinds:
    """Numbers the kinds of a batch's events as they first occur."""

    def __init__(self, detailed: bool = False, fields: Collection[str] = ()) -> None:
        """Kinds differ by name, and if they are `detailed`, by their details and `fields` too."""
        self._is_detailed, self._fields = detailed, {field.encode() for field in fields}
        self._numbers: dict[EventKind, int] = {}
        self._kinds: list[EventKind] = []
        self._none = Events(empty := np.zeros(0, int), empty, empty, self._kinds)

    def events(self, raised: Sequence[tuple[int, list[RawEvent]]], seats: int = 0) -> Events:
        """Converts what the engine gives for some environments."""
        return self.numbered(
            (env, seat, EventKind(event, *self._fields_of(payload) if self._is_detailed else ()))
            for env, events in raised
            for name, payload in events
            for event, seat in seat_events([(name, payload)])
            if seat is None or 0 <= seat < seats  # Lua may give another index for "no one".
        )

    def numbered(self, events: Iterable[tuple[int, int | None, EventKind]]) -> Events:
        """Converts (environment, seat, kind) triples."""
        rows = []
        for env, seat, kind in events:
            if kind not in self._numbers:
                self._numbers[kind] = len(self._kinds)
                self._kinds.append(kind)
            rows.append((env, NO_PLAYER if seat is None else seat, self._numbers[kind]))
        if not rows:
            return self._none
        envs, seats, kinds = np.array(rows).T
        return Events(envs, seats, kinds, self._kinds)

    def _fields_of(self, payload: list[Any]) -> tuple[Fields, Fields]:
        details, numbers = [], []
        for key, value in zip(payload[1::2], payload[2::2], strict=False):
            if not isinstance(key, bytes):
                continue
            if isinstance(value, bytes) or (_CATEGORY.search(key) and np.ndim(value) == 0):
                details.append((_as_text(key), _as_text(value)))
            elif key in self._fields:
                numbers.append((_as_text(key), _as_text(value)))
        return tuple(details), tuple(numbers)


class ByKind:
    """Gives each event a value that depends on its kind alone, and is computed once for each."""

    def __init__(self, value_of: Callable[[EventKind], Any]) -> None:
        self._value_of, self._values = value_of, np.zeros(0)

    def __call__(self, events: Events) -> np.ndarray:
        if new := events.kinds[len(self._values) :]:
            self._values = np.array([*self._values, *map(self._value_of, new)])
        return self._values[events.kind]


def seat_events(events: Iterable[RawEvent]) -> Iterator[Event]:
    """Yields an event once for each player that it names, as in `zap.source` and `zap.target`."""
    for name, payload in events:
        named = False
        for key, value in itertools.pairwise(payload):
            is_pair = isinstance(key, bytes) and not isinstance(value, bytes)
            if is_pair and (suffix := _suffix(key)) is not None:
                named = True
                yield Event(name + suffix, int(value) - 1)
        if not named:
            yield Event(f"world.{name}", None)


def parse_event_pattern(pattern: str) -> tuple[str, dict[str, str]]:
    """Splits NAME/FIELD:VALUE/... into the name, and the values by field."""
    name, *conditions = pattern.split("/")
    return name, {field: value for field, _, value in (x.partition(":") for x in conditions)}


def plain_value(text: str) -> str:
    """Writes equal numbers alike, so that `1.0` is `1`."""
    return f"{float(text):g}" if _NUMBER.fullmatch(text) else text


def _as_text(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return f"{value:g}" if np.ndim(value) == 0 else str(value)


def event_name(kind: str) -> str:
    return kind.partition(":")[0]


@functools.cache
def _suffix(key: bytes) -> str | None:
    if key in _ONE_PLAYER:
        return ""
    match = _PLAYER_WITH_PART.fullmatch(key.decode(errors="replace"))
    return f".{match[match.lastindex or 0]}" if match else None


def names_player(field: str) -> bool:
    return _suffix(field.encode()) is not None


def names_of_call(name: str, fields: Iterable[str]) -> set[str]:
    """Returns the names that `seat_events` gives an event with these fields."""
    suffixes = {_suffix(field.encode()) for field in fields} - {None}
    return {f"{name}{suffix}" for suffix in suffixes} or {f"world.{name}"}
