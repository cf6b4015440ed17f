"""Warns about unsafe sprite sizes, from the stored audit of every substrate.

`python -m tools.audit_table` regenerates the JSON file.
"""

import functools
import json
from pathlib import Path
from typing import Any

from substrates_rl.config.observation import AdapterSpec

KNOWN_FILE = Path(__file__).with_suffix(".json")


def rescaling_warning(substrate: str, spec: AdapterSpec) -> str | None:
    unsafe, size = known().get(substrate, {}), spec.sprite_size
    if "RGB" not in (spec.observe or ["RGB"]) or f"{size} {spec.rescale}" not in unsafe:
        return None
    count, example = unsafe[f"{size} {spec.rescale}"]
    choices = [(s, way) for s in (1, 2, 4, 8) if s >= size for way in ("engine", "area")]
    safe = next((s, way) for s, way in choices if f"{s} {way}" not in unsafe)
    more = f" (one of {count} such confusions)" * (count > 1)
    return (
        f"in {substrate}, at sprite size {size} by {spec.rescale}, {example}{more}. A safe choice "
        f"is {as_flags(*safe)}. See `substrates-rl audit {substrate} --sprite-size {size}`."
    )


@functools.cache
def known() -> dict[str, dict[str, list[Any]]]:
    return json.loads(KNOWN_FILE.read_text())


def as_flags(sprite_size: int, rescale: str) -> str:
    return f"--sprite-size {sprite_size}" + f" --rescale {rescale}" * (sprite_size < 8)
