"""A flag for every config field, made from the fields themselves."""

import argparse
import types
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from pydantic.fields import FieldInfo

from substrates_rl._util.nesting import nested
from substrates_rl.cli.shared_flags import Keywords, Once, add_trust
from substrates_rl.config.overriding import layered
from substrates_rl.config.schema import Config, as_config, read_config_file, tables_with

_PREFIX = "config."
_ONE_OF_A_KIND = ("league", "advantage", "recipe", "init_from")
_VAGUE_TABLES = ("co_players", "teaching")


def add_config(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [SUBSTRATE] [--config FILE] [FLAG ...]"
    parser.add_argument("name", nargs="?", metavar="SUBSTRATE", help="see `substrates-rl list`")
    parser.add_argument(
        "--config", type=Path, action=Once, metavar="FILE", help="TOML; flags override it"
    )
    add_trust(parser)
    _add_field_flags(parser)


def read_config(arguments: argparse.Namespace) -> Config:
    return as_config(read_values(arguments))


def read_values(arguments: argparse.Namespace) -> dict[str, Any]:
    """Returns only what the user gave, unchecked: a resumed run supplies the rest."""
    values = read_config_file(arguments.config) if arguments.config else {}
    if short := [key for key in values if tables_with(key)]:
        Config(**{short[0]: values[short[0]]})  # Only flags may leave out the table.
    flags = {
        destination.removeprefix(_PREFIX): value
        for destination, value in vars(arguments).items()
        if destination.startswith(_PREFIX)
    }
    values = layered(values, nested(flags))
    return values if arguments.name is None else values | {"substrate": arguments.name}


def _add_field_flags(parser: argparse.ArgumentParser) -> None:
    """Adds a flag for each field: `--ppo.learning-rate`, and the short `--learning-rate`."""
    tables = Config.tables()
    for name, field in Config.model_fields.items():
        if name not in tables:
            _add_flag(parser, [name], name, field)
    shared = parser.add_argument_group("short for the key in the algorithm's own table")
    for table, kind in tables.items():
        group = parser.add_argument_group(f"[{table}]")
        for name, field in kind.model_fields.items():
            path, owners = f"{table}.{name}", tables_with(name)
            if len(owners) > 1:
                _add_flag(group, [path], path, field)
                if table == owners[0]:
                    _add_flag(shared, [name], name, field, f"for {', '.join(owners)}")
                continue
            is_vague = name in (*Config.model_fields, "capacity", "save") or table in _VAGUE_TABLES
            _add_flag(group, [f"{table}_{name}" if is_vague else name, path], path, field)


def _add_flag(group: Any, names: list[str], path: str, field: FieldInfo, text: str = "") -> None:
    is_union = get_origin(field.annotation) in (types.UnionType, Union)
    kind = get_args(field.annotation)[0] if is_union else field.annotation
    options: dict[str, Any] = {"metavar": path.rpartition("_")[2].rpartition(".")[2].upper()}
    if kind is bool:
        options = {"action": argparse.BooleanOptionalAction}
    elif get_origin(kind) is tuple or path == "reward":
        options |= {"nargs": "+", "action": "extend"}
    elif get_origin(kind) is dict:
        options = {"nargs": "+", "action": Keywords, "metavar": "KEY=VALUE"}
    elif path in _ONE_OF_A_KIND:
        options["action"] = Once
    elif get_origin(kind) is Literal:
        options["metavar"] = "|".join(map(str, get_args(kind)))
    default = (
        " ".join(map(str, field.default)) if isinstance(field.default, tuple) else field.default
    )
    description = (
        f"{field.description}{'' if default in (None, '', {}) else f' (default: {default})'}"
    )
    shown, *aliases = (f"--{name.replace('_', '-')}" for name in names)
    options |= {"dest": _PREFIX + path, "default": argparse.SUPPRESS}
    group.add_argument(shown, help=text or description, **options)
    if aliases:
        group.add_argument(*aliases, help=argparse.SUPPRESS, **options)
