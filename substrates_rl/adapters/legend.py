"""What the ids in an agent's observations stand for, so that they mean the same in any game."""

import dataclasses
import hashlib
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from substrates_rl.errors import InputError

_OBJECT_ID = re.compile(r"PTID_OID_.*?(?:_\d+)+_")
_MOST_NAMED = 8


@dataclasses.dataclass(frozen=True)
class Legend:
    """The names of the ids that a network was built for. A part that it does not observe is empty.

    Attributes:
        cell_names: Each label of CELLS.
        images: The label of each sprite's image, by its `image_key`.
        own_cell: The row and column that the network takes for its own in CELLS.
        labels_other_seats: Whether sprites that the default seats lack get labels.
        layer_names: Each layer of LAYER.
        sprite_names: Each id in LAYER.
    """

    cell_names: Sequence[str] = ()
    images: Mapping[str, int] = dataclasses.field(default_factory=dict)
    own_cell: tuple[int, int] | None = None
    labels_other_seats: bool = True
    layer_names: Sequence[str] = ()
    sprite_names: Sequence[str] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        values: dict[str, Any] = {k: tuple(x) if type(x) is list else x for k, x in stored.items()}
        return cls(**values)


def image_key(image: np.ndarray) -> str:
    return hashlib.sha256(image.tobytes()).hexdigest()[:10]


def without_object_ids(name: str) -> str:
    """Some sprites and layers are named after an object, whose id changes with the map."""
    return _OBJECT_ID.sub("", name)


def missing_labels(key: str, names: Sequence[str]) -> InputError:
    stems = list(dict.fromkeys(name.partition(" facing ")[0] for name in names))
    more = f" and {len(stems) - _MOST_NAMED} more" * (len(stems) > _MOST_NAMED)
    listing = ", ".join(stems[:_MOST_NAMED])
    return InputError(f"{key} has labels that the agents were not trained with: {listing}{more}.")
