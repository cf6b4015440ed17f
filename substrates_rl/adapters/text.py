"""Puts an observation and the actions into words, for scripted and language-model agents."""

import collections
import re
from collections.abc import Mapping, Sequence

import numpy as np

_NEAREST = 3  # Places that are listed for each player or object. The ground gets one.
_MOST_NUMBERS = 16
_MOVES = {
    "move": {1: "forward", 2: "step_right", 3: "backward", 4: "step_left"},
    "turn": {-1: "turn_left", 1: "turn_right"},
}


def action_names(action_set: Sequence[Mapping[str, int]]) -> list[str]:
    values = collections.defaultdict(set)
    for control, value in (pair for action in action_set for pair in action.items() if pair[1]):
        values[control].add(value)

    def word(control: str, value: int) -> str:
        plain = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", control).lower()
        usual = plain if values[control] == {1} else f"{plain}_{value}"
        return _MOVES.get(control, {}).get(value, usual)

    words = ([word(*pair) for pair in sorted(action.items()) if pair[1]] for action in action_set)
    return ["+".join(parts) or "noop" for parts in words]


def describe_cells(cells: np.ndarray, names: Sequence[str], own_cell: tuple[int, int]) -> list[str]:
    """Lists what each channel shows, nearest first. The viewer faces up, from `own_cell`."""
    offsets = np.argwhere(np.ones(cells.shape[:2])) - own_cell
    order = np.argsort(np.abs(offsets).sum(1), kind="stable")
    ground, thing, player = (names[label] if label else "" for label in cells[own_cell])
    parts = [
        f"You are {player.partition(' facing ')[0]}",
        ground and f"on {ground}",
        thing and f"with {thing}",
    ]
    lines = [f"{', '.join(filter(None, parts))}." if player else "You are not on the map."]
    for title, channel in (("Players", 2), ("Objects", 1), ("Ground", 0)):
        places = collections.defaultdict(list)
        for index in order[bool(player) :]:
            if label := cells[..., channel].flat[index]:
                places[names[label]].append(_place(*offsets[index]))
        lines += [f"{title}:"] * bool(places)
        for name, found in places.items():
            count = _NEAREST if channel else 1
            more = f"; and {len(found) - count} more" * (len(found) > count)
            lines.append(f"- {_relative(name)}: {'; '.join(found[:count])}{more}")
    return lines


def describe_count(key: str, value: np.ndarray) -> str:
    if np.size(value) > _MOST_NUMBERS:
        others = [f"{x:g} at {index}" for index, x in enumerate(np.ravel(value)) if x]
        return f"{key}: all 0{', but ' * bool(others)}{', '.join(others)}"
    rounded = np.round(np.squeeze(np.asarray(value, float)), 2).tolist()
    return f"{key}: " + re.sub(r"\.0\b", "", str(rounded))


def _place(down: int, right: int) -> str:
    parts = (down, "behind", "ahead"), (right, "right", "left")
    return " ".join(f"{abs(n)} {more if n > 0 else less}" for n, more, less in parts if n) or "here"


def _relative(name: str) -> str:
    return name.replace("facing up", "facing ahead").replace("facing down", "facing back")
