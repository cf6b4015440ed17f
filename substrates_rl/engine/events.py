"""Reads the engine's events as (name, seat) pairs."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_ONE_PLAYER = {b"player", b"player_index"}
_PLAYER_WITH_PART = re.compile(
    r"(source|target)|player_([ab])|player_([abLR])_index|(\w+)_player_(?:index|idx)"
    r"|(gifter|receipient)_index"
)
_CATEGORY = re.compile(rb"(class|type|colou?r|item|name|side)$", re.I)
# Up to the next call, or the end of the block.
_ADD_CALL = re.compile(r"""events:add\(\s*['"](\w+)['"](.*?)(?=events:add|\bend\b|\Z)""", re.S)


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
        fields, category = (
            {
                k: x
                for k, x in zip(payload[1::2], payload[2::2], strict=False)
                if isinstance(k, bytes)
            },
            "",
        )
        for key, value in fields.items():
            if _CATEGORY.search(key) and np.ndim(value) == 0:
                if (own := fields.get(b"player_" + key)) is not None:
                    value = b"own" if own == value else b"other"
                text = value.decode(errors="replace") if isinstance(value, bytes) else f"{value:g}"
                category = f":{text}"
        for event, seat in seat_events([(name, payload)]):
            if seat is not None:
                yield event + category, seat


def event_name(kind: str) -> str:
    return kind.partition(":")[0]


@functools.cache
def _suffix(key: bytes) -> str | None:
    if key in _ONE_PLAYER:
        return ""
    match = _PLAYER_WITH_PART.fullmatch(key.decode(errors="replace"))
    return f".{match[match.lastindex or 0]}" if match else None


def declared_events(lua_files: Iterable[Path]) -> set[str]:
    """Returns the names that `seat_events` can yield for these files' `events:add` calls."""
    names = set()
    for path in lua_files:
        for name, rest in _ADD_CALL.findall(path.read_text(errors="replace")):
            keys = re.findall(r"""['"](\w+)['"]""", rest)
            suffixes = {_suffix(key.encode()) for key in keys} - {None}
            names |= {f"{name}{suffix}" for suffix in suffixes} or {f"world.{name}"}
    return names
