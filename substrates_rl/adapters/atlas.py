"""Every image that a substrate's sprites can have, and the label of each."""

import collections
import copy
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from substrates_rl.adapters.legend import Legend, image_key, without_object_ids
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
        default_labels: How many of them the default seats have. Other seats' labels come after.
        player_labels: The labels of avatars.
        images: uint8 [image, pixel, RGBA], all distinct.
        own_cell: The viewer's row and column in its view.
        legend: The labels, as a checkpoint stores them.
        seat_counts: The numbers of seats that it was built with.
    """

    def __init__(self, substrate: Substrate) -> None:
        self._numbers: dict[bytes, int] = {}
        self._shown_by: dict[int, set[tuple[str, int]]] = collections.defaultdict(set)
        self._looks = DisjointSet()  # Joins the images of one sprite's headings.
        self._roles: dict[str, str] = {}
        self._kinds: dict[int, str] = {}
        self._labels: dict[int, int] = {}
        self.names: tuple[str, ...] = ("none", "unknown")
        self.seat_counts: set[int] = set()
        # A variant keeps the labels of its substrate, unless it brings sprites of its own.
        games = [load_substrate(substrate.name), substrate] if substrate.changes else [substrate]
        self._layers = self._read([(game, game.probe_roles) for game in games])
        if not self._numbers:
            raise InputError(f"{substrate.name} draws no sprites, so it has no CELLS; observe RGB.")
        self._label_new_images()
        self.default_labels = len(self.names)

    def seated(self, substrate: Substrate, roles: Sequence[str]) -> "Atlas":
        """Adds the sprites that come with these seats. The other labels keep their numbers."""
        atlas = copy.deepcopy(self)
        layers = atlas._read([(substrate, roles)])
        if len(atlas._numbers) == len(self._numbers):
            return self
        order = list(self._layers)
        for below, layer in itertools.pairwise([None, *layers]):
            if layer not in order:
                order.insert(order.index(below) + 1 if below else 0, str(layer))
        atlas._layers = {
            layer: list(dict.fromkeys([*self._layers.get(layer, ()), *layers.get(layer, ())]))
            for layer in order
        }
        atlas._label_new_images()
        return atlas

    def image_names(self, rename: Callable[[str], str] = without_object_ids) -> dict[int, str]:
        """Names each image's label, after sprites whose own names go through `rename`."""
        return self._name_looks(sorted(map(sorted, self._looks.subsets())), rename, ())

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

    def _read(self, games: Sequence[tuple[Substrate, Sequence[str]]]) -> dict[str, list[int]]:
        """Adds the games' sprites. Returns each layer's images, from the bottom layer up."""
        uses: dict[str, collections.Counter[int]] = {}
        for substrate, roles in games:
            self.seat_counts.add(len(roles))
            for level in self._levels(substrate, roles):
                for layer in level.layer_legend()[0]:
                    uses.setdefault(layer, collections.Counter())
                self._add(level, uses)
        # Where several stacks give a tile, the more common sprites win.
        return {layer: sorted(count, key=lambda n: (-count[n], n)) for layer, count in uses.items()}

    def _levels(self, substrate: Substrate, roles: Sequence[str]) -> Iterator[Level]:
        level, quiet = substrate.level(roles), 0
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

    def _label_new_images(self) -> None:
        pixels = np.frombuffer(b"".join(self._numbers), np.uint8)
        self.images = pixels.reshape(len(self._numbers), -1, 4).copy()
        by_layer = list(reversed(self._layers.values()))
        self._candidates = np.array([image for images in by_layer for image in images])
        sizes = list(map(len, by_layer))
        self._lower = np.repeat(np.cumsum(sizes), sizes)
        new_looks = (sorted(look - self._labels.keys()) for look in self._looks.subsets())
        names = self._name_looks(sorted(filter(None, new_looks)), without_object_ids, self.names)
        start, self.names = len(self.names), (*self.names, *sorted(set(names.values())))
        self._labels |= {number: self.names.index(name, start) for number, name in names.items()}
        self.player_labels = {self._labels[n] for n, kind in self._kinds.items() if kind == PLAYER}
        images = {image_key(self.images[number]): label for number, label in self._labels.items()}
        self.legend = Legend(self.names, images, self.own_cell)

    def _name_looks(
        self, looks: list[list[int]], rename: Callable[[str], str], taken: Sequence[str]
    ) -> dict[int, str]:
        """Gives each look a name, and a player's look one for each heading."""
        sprites = [sorted({name for n in look for name, _ in self._shown_by[n]}) for look in looks]
        stems = [_common_name(sorted(set(map(rename, names)))) for names in sprites]
        earlier = {name.partition(" facing ")[0] for name in taken[UNKNOWN + 1 :]}
        names: dict[int, str] = {}
        for look, shown, stem in zip(looks, sprites, stems, strict=True):
            roles = {self._roles[name] for name in shown}
            kind = next(role for role in (PLAYER, "object", "wall", FLOOR, BEAM) if role in roles)
            if stems.count(stem) > 1 or stem in earlier:
                stem = f"{stem} {_main_colour(self.images[look[0]])}"
            while stem in names.values() or stem in earlier:
                stem += "'"
            for number in look:
                headings = {heading for _, heading in self._shown_by[number]}
                faces = kind == PLAYER and len(headings) == 1
                names[number] = f"{stem} facing {FACING[min(headings)]}" if faces else stem
                self._kinds[number] = kind
        return names


def _common_name(sprites: Sequence[str]) -> str:
    """Names sprites that look the same: `Avatar` for `Avatar1` and `Avatar2`, or else `A/B`."""
    stems = sorted({re.sub(r"_?\d+", "", name) for name in sprites})
    if len(sprites) == 1 or len(stems) == 1:
        return sprites[0] if len(sprites) == 1 else stems[0]
    words = zip(*(stem.split("_") for stem in stems), strict=False)
    shared = itertools.takewhile(lambda column: len(set(column)) == 1, words)
    return "_".join(column[0] for column in shared) or "/".join(stems)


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


def atlas_of(substrate: Substrate, roles: Sequence[str] | None = None) -> Atlas:
    is_default = not roles or tuple(roles) == substrate.probe_roles
    return _default_atlas(substrate) if is_default else _seated_atlas(substrate, tuple(roles or ()))


_default_atlas = functools.lru_cache(maxsize=8)(Atlas)


@functools.lru_cache(maxsize=32)
def _seated_atlas(substrate: Substrate, roles: tuple[str, ...]) -> Atlas:
    return _default_atlas(substrate).seated(substrate, roles)
