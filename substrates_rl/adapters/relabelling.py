"""Maps a game's labels in CELLS to those that an agent was trained with."""

import collections
import re
from collections.abc import Sequence

import numpy as np

from substrates_rl.adapters.atlas import Atlas
from substrates_rl.adapters.legend import Legend, missing_labels
from substrates_rl.config.guard import CELLS

_COLOUR = re.compile(r" #[0-9a-f]{6}|'")
_NUMBER = re.compile(r"\d+")


def relabelling(atlas: Atlas, legend: Legend) -> np.ndarray:
    """Returns the legend's id for each of the atlas's labels.

    Labels match by name, or else by their pixels: sprites that look alike share a name, which
    therefore depends on the map. Players match by their pixels first, since a seat may have had
    another role. The sprites of a seat that the agents never met count as another seat's.

    Raises:
        InputError: If a label has no match. The message names it.
    """
    by_name = {name: label for label, name in enumerate(legend.cell_names)}
    by_image = {
        label: legend.images[image]
        for image, label in atlas.legend.images.items()
        if image in legend.images
    }
    trained, played = _families(legend.cell_names), _families(atlas.names)
    labels = []
    for label, name in enumerate(atlas.names):
        matches, (family, seat) = [by_name.get(name), by_image.get(label)], _split(name)
        if label in atlas.player_labels and label in by_image:
            twin = _split(legend.cell_names[by_image[label]])[0]
            matches = matches[::-1] if twin.replace("#", "") == family.replace("#", "") else matches
        is_a_seats = label >= atlas.default_labels or max(played[family]) in atlas.seat_counts
        if is_a_seats and (seats := trained.get(family)):
            matches.append(seats.get(seat, seats[sorted(seats)[(seat - 1) % len(seats)]]))
        labels.append(next((match for match in matches if match is not None), -1))
    if missing := [name for name, label in zip(atlas.names, labels, strict=True) if label < 0]:
        raise missing_labels(CELLS, missing)
    return np.array(labels, np.int32)


def check_images(atlas: Atlas, legend: Legend) -> None:
    """For an agent that reads the labels from pixels by itself, which needs the same sprites."""
    count = len(atlas.names) if legend.labels_other_seats else atlas.default_labels
    unseen = {label for image, label in atlas.legend.images.items() if image not in legend.images}
    if missing := [atlas.names[label] for label in sorted(unseen) if label < count]:
        raise missing_labels(CELLS, missing)


def _split(name: str) -> tuple[str, int]:
    """Splits `Avatar3 facing up` into `Avatar# facing up` and 3."""
    plain = _COLOUR.sub("", name)
    return _NUMBER.sub("#", plain), int(found[0]) if (found := _NUMBER.search(plain)) else 0


def _families(names: Sequence[str]) -> dict[str, dict[int, int]]:
    """Groups the labels whose names differ only in a number, and lists them by that number."""
    families: dict[str, dict[int, int]] = collections.defaultdict(dict)
    for label, (family, number) in enumerate(map(_split, names)):
        families[family].setdefault(number, label)
    return families
