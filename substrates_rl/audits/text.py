"""Formats an audit's results as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from substrates_rl.adapters.unsafe_sizes import as_flags

_MOST_LINES = 8


def describe_pair(things: Sequence[str]) -> str:
    first, second = things
    return f"{first} vanishes" if second == "floor" else f"{first} looks like {second}"


def describe(result: Mapping[str, Any]) -> str:
    size, tiles = result["sprite_size"], result["distinct_tiles"]
    lines = [
        f"{result['substrate']}: {tiles['full']} distinct tiles at size 8, in {result['steps']} "
        "steps of random play"
    ]
    for rescale, confusions in result["confusions"].items():
        serious = [confusion for confusion in confusions if confusion["matters"]]
        lines.append(
            f"  {rescale} at size {size}: {tiles[rescale]} tiles; "
            f"pairs confused: {len(confusions)}, that matter: {len(serious)}"
            + "; players' headings are lost"
            * result["headings_hidden"][rescale]
        )
        lines += [
            f"    {describe_pair(c['things'])} ({'' if c['exact'] else 'nearly, '}in "
            f"{c['share']:.0%} of its sightings)"
            for c in serious[:_MOST_LINES]
        ]
        if len(serious) > _MOST_LINES:
            lines.append(f"    and {len(serious) - _MOST_LINES} more; --json lists all")
    lines.append(f"  Smallest safe choice: {as_flags(**result['recommendation'])}")
    if result["picture"]:
        lines.append(f"  Picture: {result['picture']}")
    return "\n".join(lines)


def summary(result: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Maps each unsafe choice, such as "1 engine", to [confusions that matter, the first one]."""
    return {
        f"{size} {rescale}": [len(pairs), describe_pair(pairs[0])]
        for rescale, by_size in result["mattering"].items()
        for size, pairs in by_size.items()
        if pairs
    }
