"""Refuses games that would take gigabytes or minutes to build."""

import re
from collections.abc import Mapping
from typing import Any

from substrates_rl.errors import InputError

MOST_CELLS = 40_000
# The greatest values of components' arguments, by how their names end.
_MOST = {
    **{f"view.{side}": 64 for side in ("forward", "backward", "left", "right")},
    "DensityRegrow.radius": 16,  # It makes a state for each cell in that disc.
    **dict.fromkeys(("beamLength", "BeamLength", "Radius", ".radius"), 256),
}
# Options that count what a builder or a component makes.
_COUNT, _MOST_COUNTED = re.compile(r"^\w*(width|height)$|(^|\.)num[A-Z_]"), 1000


def check_map(text: str, origin: str) -> None:
    rows = text.strip("\n").split("\n")
    if len(rows) * (width := max(map(len, rows))) > MOST_CELLS:
        raise InputError(
            f"{origin} has {len(rows):,} rows of {width:,} cells, and the limit is "
            f"{MOST_CELLS:,} cells in all. Make it smaller."
        )


def check_options(options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        _check(f"substrate_options: {name}", value, _MOST_COUNTED if _COUNT.search(name) else None)


def check_settings(settings: Mapping[str, str], origin: str) -> None:
    """Checks the components' arguments among the engine's flat settings."""
    endings = tuple(_MOST)
    for key, text in settings.items():
        if key.endswith(endings) and re.fullmatch(r"[\d.]+(e\+\d+)?", text):
            component, _, argument = key.partition(".kwargs.")
            _check(f"in {origin}, {settings.get(f'{component}.component')}.{argument}", float(text))


def _check(name: str, value: Any, most: int | None = None) -> None:
    most = next((limit for ending, limit in _MOST.items() if name.endswith(ending)), most)
    if most and isinstance(value, int | float) and value > most:
        raise InputError(f"{name} is {value:,.0f}, and the limit is {most:,}. Make it smaller.")
