"""Reads the engine's events as (name, seat) pairs."""

import functools
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

_ONE_PLAYER = {b"player", b"player_index"}
_PLAYER_WITH_PART = re.compile(
    r"(source|target)|player_([ab])|player_([abLR])_index|(\w+)_player_(?:index|idx)"
    r"|(gifter|receipient)_index"
)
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
