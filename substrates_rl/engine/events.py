"""Reads the engine's events as (name, seat) pairs."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ONE_PLAYER = {b"player", b"player_index"}
_PLAYER_WITH_PART = re.compile(
    r"(source|target)|player_([ab])|player_([abLR])_index|(\w+)_player_(?:index|idx)"
    r"|(gifter|receipient)_index"
)
_CATEGORY = re.compile(rb"(class|type|colou?r|item|name|side)$", re.I)
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?")
# Up to the next call, or the end of the block.
_ADD_CALL = re.compile(r"""events:add\(\s*['"](\w+)['"](.*?)(?=events:add|\bend\b|\Z)""", re.S)


RawEvent = tuple[str, list[Any]]  # As the engine gives it: a name, and keys and values in turn.


class Event(NamedTuple):
    name: str
    seat: int | None  # None if it names no player. Its name then starts with `world.`.


def seat_events(events: Iterable[tuple[str, list[Any]]]) -> Iterator[Event]:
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


def event_kinds(events: Iterable[tuple[str, list[Any]]]) -> Iterator[tuple[str, int]]:
    """As `seat_events`, for those that name a player, with their category after a colon.

    The category is the last field that is named like one, as in `collected_resource:1`. If the
    event also gives the player's own, as in coins, it is `own` or `other`.
    """
    for name, payload in events:
        fields, category = _fields(payload), ""
        for key, value in fields.items():
            if _CATEGORY.search(key) and np.ndim(value) == 0:
                if (own := fields.get(b"player_" + key)) is not None:
                    value = b"own" if own == value else b"other"
                category = f":{_as_text(value)}"
        for event, seat in seat_events([(name, payload)]):
            if seat is not None:
                yield event + category, seat


def detailed_events(events: Iterable[RawEvent]) -> Iterator[tuple[str, tuple[Any, ...], int]]:
    """As `seat_events`, for those that name a player, with their words and their categories."""
    for name, payload in events:
        details = tuple(
            _as_text(value)
            for key, value in _fields(payload).items()
            if isinstance(value, bytes) or (_CATEGORY.search(key) and np.ndim(value) == 0)
        )
        for event, seat in seat_events([(name, payload)]):
            if seat is not None:
                yield event, details, seat


def parse_event_pattern(pattern: str) -> tuple[str, dict[str, str]]:
    """Splits NAME/FIELD:VALUE/... into the name, and the values by field."""
    name, *conditions = pattern.split("/")
    return name, {field: value for field, _, value in (own.partition(":") for own in conditions)}


class EventAmounts:
    """Amounts for events, each named as NAME, or as NAME/FIELD:VALUE with any number of fields."""

    def __init__(self, amounts: Mapping[str, float]) -> None:
        self._rules: dict[str, list[tuple[dict[bytes, str], float]]] = {}
        for pattern, amount in amounts.items():
            name, fields = parse_event_pattern(pattern)
            wanted = {field.encode(): plain_value(value) for field, value in fields.items()}
            self._rules.setdefault(name, []).append((wanted, amount))

    def of(self, events: Iterable[RawEvent]) -> Iterator[tuple[float, int | None]]:
        """Yields the amount and the seat of each match."""
        for name, payload in events if self._rules else ():
            for event, seat in seat_events([(name, payload)]):
                for wanted, amount in self._rules.get(event, ()):
                    fields = _fields(payload) if wanted else {}
                    found = (plain_value(_as_text(fields[k])) for k in wanted if k in fields)
                    if list(found) == list(wanted.values()):
                        yield amount, seat


def plain_value(text: str) -> str:
    """Writes equal numbers alike, so that `1.0` is `1`."""
    return f"{float(text):g}" if _NUMBER.fullmatch(text) else text


def _fields(payload: list[Any]) -> dict[bytes, Any]:
    pairs = zip(payload[1::2], payload[2::2], strict=False)
    return {key: value for key, value in pairs if isinstance(key, bytes)}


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


def declared_events(lua_files: Iterable[Path]) -> dict[str, set[str]]:
    """Returns the names that `seat_events` can yield for these files' `events:add` calls.

    Each comes with the strings in its calls, among which are its fields' names.
    """
    names: dict[str, set[str]] = {}
    for path in lua_files:
        for name, rest in _ADD_CALL.findall(path.read_text(errors="replace")):
            keys = re.findall(r"""['"](\w+)['"]""", rest)
            for event in names_of_call(name, keys):
                names.setdefault(event, set()).update(set(keys) - {"dict"})
    return names
