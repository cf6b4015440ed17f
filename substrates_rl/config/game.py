"""The settings that change a substrate. Configs, scenarios and environments share them."""

import os
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import pydantic

from substrates_rl._util.nesting import flattened
from substrates_rl._util.text_files import read_text
from substrates_rl.config.settings import Count, Options, Settings, setting
from substrates_rl.errors import InputError


def _as_plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_plain(item) for key, item in value.items()}
    value = value.tolist() if hasattr(value, "tolist") else value
    return list(map(_as_plain, value)) if isinstance(value, list | tuple) else value


def _by_dotted_name(options: Any) -> Any:
    """TOML and flags turn `Zapper.beamLength` into a table within a table."""
    return flattened(_as_plain(options)) if isinstance(options, Mapping) else options


def _map_text(given: Any) -> Any:
    """Reads a map's file at once, so that a stored config holds the map itself."""
    if not isinstance(given, str | os.PathLike):
        return given
    text = given if isinstance(given, str) and "\n" in given else read_text(Path(given))
    if not (rows := "\n".join(textwrap.dedent(text).splitlines()).strip("\n")):
        raise InputError("the map is empty.")
    return f"{rows}\n"


SubstrateOptions = Annotated[Options, pydantic.BeforeValidator(_by_dotted_name)]
MapText = Annotated[str, pydantic.BeforeValidator(_map_text)]
OPTIONS = setting({}, "the game's parameters; see `list options --substrate NAME`")
PLAYERS = setting(None, "the number of players, with the default roles in proportion", le=256)
MAP = setting(None, "a text file, or text, that replaces the map; see `list map`")


class GameSettings(Settings):
    substrate_options: SubstrateOptions = OPTIONS
    players: Count | None = PLAYERS
    map: MapText | None = MAP


def game_settings(
    substrate_options: Any = None, players: Any = None, map: Any = None
) -> GameSettings:
    """Checks the keyword arguments of these names, in which None changes nothing."""
    return GameSettings(substrate_options=substrate_options or {}, players=players, map=map)
