"""The settings that define an adapter. Every checkpoint stores them."""

from typing import Any, ClassVar, Literal, Self

import pydantic

from substrates_rl.config import guard
from substrates_rl.config.settings import Settings, setting
from substrates_rl.errors import InputError


class AdapterSpec(Settings):
    """The `[observation]` table: which observations an agent gets, and at what resolution.

    Attributes:
        sprite_size: The side of one cell in pixels: 1, 2, 4 or 8.
        rescale: "engine" renders small sprites; "area" renders at size 8 and averages.
        observe: The observation keys. None selects all that official scenarios permit.
        allow_privileged: Allows other keys, such as LAYER. A run that uses one gets no official
            score.

    Raises:
        PrivilegedObservationError: If `observe` has a privileged key without `allow_privileged`.
        InputError: If a field is unknown or its value is invalid.
    """

    table: ClassVar[str] = "observation"

    sprite_size: Literal[1, 2, 4, 8] = setting(8, "pixels on a side of one cell")
    rescale: Literal["engine", "area"] = setting(
        "engine", "engine renders small sprites; area renders at 8 and averages"
    )
    observe: tuple[str, ...] | None = setting(
        None, "observation keys; left out, all that official scenarios permit"
    )
    allow_privileged: bool = setting(
        False, "allow observations such as LAYER; a run that uses one gets no official score"
    )

    @property
    def privileged(self) -> bool:
        """Whether `observe` has a key that official scenarios hide from focal agents."""
        return bool(guard.privileged_keys(self.observe or ()))

    @pydantic.field_validator("observe", mode="before")
    @classmethod
    def _tidy_keys(cls, keys: Any) -> Any:
        if isinstance(keys, str):
            keys = [keys]
        elif isinstance(keys, set | frozenset):
            keys = sorted(keys)
        if not isinstance(keys, list | tuple):
            return keys
        if not keys:
            raise InputError("observe is empty; name a key such as RGB, or leave it out.")
        return tuple(dict.fromkeys(str(key).strip().upper() for key in keys))

    @pydantic.model_validator(mode="after")
    def _guard(self) -> Self:
        if not self.allow_privileged:
            guard.refuse_privileged(self.observe or ())
        return self
