"""A flag for every config field, made from the fields themselves."""

import argparse
import types
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from substrates_rl.training.config import Config

_PREFIX = "config."


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    """`[ppo] learning_rate` is `--learning-rate`, and also `--ppo.learning-rate`."""
    tables = Config.tables()
    for name, field in Config.model_fields.items():
        if name not in tables:
            _add_flag(parser, [name], name, field)
    for table, kind in tables.items():
        group = parser.add_argument_group(f"[{table}]")
        for name, field in kind.model_fields.items():
            short = f"{table}_{name}" if name in Config.model_fields else name
            _add_flag(group, [short, f"{table}.{name}"], f"{table}.{name}", field)


def config_values(arguments: argparse.Namespace) -> dict[str, Any]:
    """The flags that were given, nested as in a config file."""
    values: dict[str, Any] = {}
    for destination, value in vars(arguments).items():
        if destination.startswith(_PREFIX):
            table, _, name = destination.removeprefix(_PREFIX).rpartition(".")
            (values.setdefault(table, {}) if table else values)[name] = value
    return values


def _add_flag(group: Any, names: list[str], path: str, field: FieldInfo) -> None:
    is_union = isinstance(field.annotation, types.UnionType)
    kind = get_args(field.annotation)[0] if is_union else field.annotation
    options: dict[str, Any] = {"metavar": path.rpartition("_")[2].rpartition(".")[2].upper()}
    if kind is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif get_origin(kind) is tuple:
        options |= {"nargs": "+", "action": "extend"}
    elif get_origin(kind) is Literal:
        options["metavar"] = "|".join(map(str, get_args(kind)))
    default = (
        " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    )
    description = f"{field.description}{'' if default is None else f' (default: {default})'}"
    shown, *aliases = (f"--{name.replace('_', '-')}" for name in names)
    options |= {"dest": _PREFIX + path, "default": argparse.SUPPRESS}
    group.add_argument(shown, help=description, **options)
    if aliases:
        group.add_argument(*aliases, help=argparse.SUPPRESS, **options)
