"""The base class of config tables: frozen, strict about keys, and with one-line errors."""

import contextlib
from typing import Annotated, Any, ClassVar, Literal, get_args, get_origin

import pydantic

from substrates_rl import plugins
from substrates_rl.config.overriding import overridden
from substrates_rl.errors import InputError, unknown_name

# These change how a run is carried out, and not what it learns.
INCIDENTAL = {
    *("seed", "workers", "device", "checkpoint_seconds", "keep_checkpoints", "snapshot_steps"),
    *("evaluate_steps", "evaluate_episodes", "count_events", "replay.save", "measures", "wandb"),
    "strangers",
}
_SUFFIXES = {"k": 10**3, "m": 10**6, "b": 10**9, "g": 10**9}


def parse_count(value: Any) -> Any:
    """Parses `1e6`, `"2M"` and `"1_000"`, and leaves other values for pydantic to validate."""
    if isinstance(value, bool):
        raise ValueError("should be a whole number")
    if isinstance(value, str) and not value.strip().isdigit():
        text = value.strip().lower()
        with contextlib.suppress(ValueError):
            if text[-1:] in _SUFFIXES:
                return round(float(text[:-1]) * _SUFFIXES[text[-1]], 6)
            return float(text)
    return value


Whole = Annotated[int, pydantic.BeforeValidator(parse_count)]
Count = Annotated[int, pydantic.Field(gt=0), pydantic.BeforeValidator(parse_count)]
Workers = Annotated[Count, pydantic.Field(le=1024)] | Literal["auto"]
Plugin = Annotated[str, pydantic.BeforeValidator(plugins.as_reference)]
SubstrateName = Annotated[str, pydantic.BeforeValidator(plugins.substrate_reference)]
Plugins = Annotated[
    tuple[Plugin, ...],
    pydantic.BeforeValidator(lambda x: x if isinstance(x, list | tuple) else [x]),
]
Options = dict[str, pydantic.JsonValue]  # Keyword arguments for a plug-in.


def setting(default: Any, description: str, **limits: Any) -> Any:
    return pydantic.Field(default, description=description, **limits)


class Settings(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)
    table: ClassVar[str] = ""  # Its name in a config file.

    def __init__(self, **values: Any) -> None:
        fields = type(self).model_fields
        for key, value in values.items():
            if key not in fields:
                misplaced = [path for path in self.key_paths() if path.endswith(f".{key}")]
                raise unknown_name("config key", self._path(key), misplaced or self.key_paths())
            if get_origin(fields[key].annotation) is Literal:
                values[key] = self._choose(key, value, get_args(fields[key].annotation))
        try:
            super().__init__(**values)
        except pydantic.ValidationError as error:
            problem = error.errors()[0]
            if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
                raise cause from None
            key = self._path(str(problem["loc"][0]))
            reason = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
            raise InputError(f"{key} = {problem['input']!r}: {reason}.") from None

    def replace(self, **changes: Any) -> Any:
        """Copies the settings with some fields changed.

        Args:
            **changes: New values by field name. A dict changes only the keys that it names, and
                an empty one clears its table.

        Returns:
            The validated copy.

        Raises:
            InputError: If a key is unknown or a value is invalid.
        """
        return type(self)(**overridden(self.given(), changes))

    def given(self) -> dict[str, Any]:
        """Returns the values that were set, with tables as dicts."""
        values = {name: value for name, value in self if name in self.model_fields_set}
        return {k: x.given() if isinstance(x, Settings) else x for k, x in values.items()}

    @classmethod
    def tables(cls) -> dict[str, type["Settings"]]:
        """Returns the class of each nested table, by field name."""
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        return {
            name: kind
            for name, kind in kinds.items()
            if not get_origin(kind) and isinstance(kind, type) and issubclass(kind, Settings)
        }

    @classmethod
    def key_paths(cls) -> list[str]:
        """Returns the dotted path of every key, including those of nested tables."""
        nested = [path for table in cls.tables().values() for path in table.key_paths()]
        return [*map(cls._path, cls.model_fields), *nested]

    @classmethod
    def _path(cls, key: str) -> str:
        return f"{cls.table}.{key}" if cls.table else key

    @classmethod
    def _choose(cls, key: str, value: Any, choices: tuple[Any, ...]) -> Any:
        by_text = {str(choice): choice for choice in choices}
        if (text := str(value).strip().lower()) in by_text:
            return by_text[text]
        listing = f"Choose from {', '.join(by_text)}."
        if isinstance(choices[0], str):
            raise unknown_name(cls._path(key), str(value), by_text, listing)
        raise InputError(f"{cls._path(key)} cannot be {value}. {listing}")
