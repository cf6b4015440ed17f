"""Every image that a substrate's sprites can have, and the label of each."""

import collections
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from substrates_rl.adapters.sprite_matching import match
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.level import Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError

NONE, UNKNOWN = 0, 1
FACING = ("up", "right", "down", "left")  # In the view, where the viewer faces up.
PLAYER, FLOOR, BEAM = "player", "floor", "beam"
_QUIET_DRAWS = 16  # A substrate that draws its colours is built until so many add no image.
Labels = tuple[int, int, int]  # Ground, object and player.


class Atlas:
    """Built from the substrate's definition alone, so it is the same in every run and process.

    Sprites that can look the same share a label, since no viewer could tell them apart.

    Attributes:
        names: Each label's name.
        images: uint8 [image, pixel, RGBA], all distinct.
        own_cell: The viewer's row and column in its view.
    """

    def __init__(self, substrate: Substrate) -> None:
        self._numbers: dict[bytes, int] = {}
        self._shown_by: dict[int, set[tuple[str, int]]] = collections.defaultdict(set)
        self._looks = DisjointSet()  # Joins the images of one sprite's headings.
        self._roles: dict[str, str] = {}
        uses: dict[str, collections.Counter[int]] = {}
        # A variant keeps the labels of its substrate, unless it brings sprites of its own.
        games = [load_substrate(substrate.name), substrate] if substrate.changes else [substrate]
        for level in itertools.chain(*map(self._levels, games)):
            for layer in level.layer_legend()[0]:
                uses.setdefault(layer, collections.Counter())
            self._add(level, uses)
        if not self._numbers:
            raise InputError(f"{substrate.name} draws no sprites, so it has no CELLS; observe RGB.")
        self.images = (
            np.frombuffer(b"".join(self._numbers), np.uint8)
            .reshape(len(self._numbers), -1, 4)
            .copy()
        )
        # Where several stacks give a tile, the more common sprites win.
        by_layer = [sorted(own, key=lambda n: (-own[n], n)) for own in reversed(uses.values())]
        self._candidates = np.array([image for own in by_layer for image in own])
        sizes = list(map(len, by_layer))
        self._lower = np.repeat(np.cumsum(sizes), sizes)
        self._name_images()

    def arrays(self) -> dict[str, Any]:
        """Returns what an exported agent needs to read tiles."""
        numbers = range(len(self.images))
        return {
            "images": self.images,
            "candidates": self._candidates,
            "lower": self._lower,
            "kinds": np.array([self._kinds[number] for number in numbers]),
            "labels": np.array([self._labels[number] for number in numbers]),
        }

    def number(self, image: np.ndarray) -> int | None:
        return self._numbers.get(_plain(image))

    def read(self, tile: np.ndarray) -> Labels:
        """Labels one tile, from its pixels alone."""
        is_found, stack = match(tile.reshape(-1, 3), self.images, self._candidates, self._lower)
        return self.labels(stack.tolist()) if is_found else (UNKNOWN, UNKNOWN, UNKNOWN)

    def labels(self, stack: Sequence[int]) -> Labels:
        """Labels a stack of visible images, given from the bottom up."""
        kinds = [(self._kinds[image], self._labels[image]) for image in reversed(stack)]
        player = next((label for kind, label in kinds if kind == PLAYER), NONE)
        rest = [(kind, label) for kind, label in kinds if kind not in (PLAYER, BEAM)]
        things = [label for kind, label in rest if kind != FLOOR]
        beam = next((label for kind, label in kinds if kind == BEAM), NONE)
        top = things[0] if things else beam
        return next((label for _, label in rest if label != top), NONE), top, player

    def _levels(self, substrate: Substrate) -> Iterator[Level]:
        level, quiet = substrate.level(substrate.probe_roles), 0
        for seed in itertools.count():
            known = len(self._numbers)
            level.reset(seed)
            yield level
            quiet = quiet + 1 if len(self._numbers) == known else 0
            if quiet == _QUIET_DRAWS or seed == 20 * _QUIET_DRAWS or not substrate.draws_settings():
                return

    def _add(self, level: Level, uses: dict[str, collections.Counter[int]]) -> None:
        roles, self.own_cell = level.sprite_roles(), level.own_cell()
        for name, sprite in sorted(level.sprite_images().items()):
            self._roles[name] = roles.get(name) or _role_by_name(name, bool(roles))
            numbers = {
                heading: self._numbers.setdefault(_plain(image), len(self._numbers))
                for heading, image in enumerate(sprite.images)
                if image[..., 3].any()
            }
            for heading, number in numbers.items():
                self._shown_by[number].add((name, heading))
                self._looks.add(number)
                self._looks.merge(number, numbers[min(numbers)])
                # A sprite that no state shows takes another's place, such as a player's own colour.
                for layer, count in (sprite.uses or dict.fromkeys(uses, 0)).items():
                    if layer in uses:
                        uses[layer][number] += count

    def _name_images(self) -> None:
        """Gives each look a label, and a player's look one for each heading."""
        looks = sorted(map(sorted, self._looks.subsets()))
        sprites = [sorted({name for n in look for name, _ in self._shown_by[n]}) for look in looks]
        stems = list(map(_common_name, sprites))
        self._kinds: dict[int, str] = {}
        names: dict[int, str] = {}
        for look, own, stem in zip(looks, sprites, stems, strict=True):
            roles = {self._roles[name] for name in own}
            kind = next(role for role in (PLAYER, "object", "wall", FLOOR, BEAM) if role in roles)
            if stems.count(stem) > 1:
                stem = f"{stem} {_main_colour(self.images[look[0]])}"
            while stem in names.values():
                stem += "'"
            for number in look:
                headings = {heading for _, heading in self._shown_by[number]}
                faces = kind == PLAYER and len(headings) == 1
                names[number] = f"{stem} facing {FACING[min(headings)]}" if faces else stem
                self._kinds[number] = kind
        self.names = ("none", "unknown", *sorted(set(names.values())))
        self._labels = {number: self.names.index(name, 2) for number, name in names.items()}


def _common_name(sprites: Sequence[str]) -> str:
    """Names sprites that look the same: `Avatar` for `Avatar1` and `Avatar2`, or else `A/B`."""
    stems = sorted({re.sub(r"_?\d+", "", name) for name in sprites})
    if len(sprites) == 1 or len(stems) == 1:
        return sprites[0] if len(sprites) == 1 else stems[0]
    words = zip(*(stem.split("_") for stem in stems), strict=False)
    shared = [own[0] for own in itertools.takewhile(lambda own: len(set(own)) == 1, words)]
    return "_".join(shared) or "/".join(stems)


def _main_colour(image: np.ndarray) -> str:
    colours, counts = np.unique(image[image[:, 3] > 0, :3], axis=0, return_counts=True)
    return f"#{colours[counts.argmax()].tobytes().hex()}"


def _plain(image: np.ndarray) -> bytes:
    return (image * (image[..., 3:] > 0)).tobytes()


def _role_by_name(name: str, has_roles: bool) -> str:
    if name.startswith("OutOf"):
        return FLOOR
    if name.startswith("Player"):
        return PLAYER
    return BEAM if has_roles or "beam" in name.lower() else "object"


@functools.lru_cache(maxsize=8)
def atlas_of(substrate: Substrate) -> Atlas:
    return Atlas(substrate)
