"""Parses the prelude's list of a level's sprites."""

import collections
from typing import NamedTuple

import numpy as np

HEADINGS = "NESW"


class Sprite(NamedTuple):
    images: np.ndarray  # uint8 [heading, height, width, RGBA], as a viewer who faces north sees it.
    uses: dict[str, int]  # By layer: the number of states that show it there.


def parse_sprites(text: str) -> dict[str, Sprite]:
    images: dict[str, np.ndarray] = {}
    uses: dict[str, dict[str, int]] = collections.defaultdict(dict)
    for kind, name, first, second in (line.split("\t") for line in text.splitlines()):
        if kind == "use":
            uses[name][first] = int(second)
            continue
        drawn = np.array(second.split(), np.uint8).reshape([int(n) for n in first.split()])
        stem, _, heading = name.rpartition(".")
        is_one_heading = heading in tuple(HEADINGS)
        name = stem if is_one_heading else name
        shape = len(HEADINGS), *drawn.shape[-3:-1], 4
        by_heading = images.setdefault(name, np.zeros(shape, np.uint8))
        target = by_heading[HEADINGS.index(heading)] if is_one_heading else by_heading
        target[..., 3] = 255
        target[..., : drawn.shape[-1]] = drawn
    return {name: Sprite(by_heading, uses[name]) for name, by_heading in images.items()}
