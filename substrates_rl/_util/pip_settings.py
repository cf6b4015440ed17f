"""Reads the user's pip settings, from the files and variables that pip documents.

`pip config list` cannot serve: recent releases list the files by name, and not by precedence.
"""

import configparser
import os
import sys
from pathlib import Path

import platformdirs

from substrates_rl.errors import InputError

_ALIASES = {"pypi-url": "index-url", "default-timeout": "timeout"}


def pip_settings() -> dict[str, str]:
    """Returns the options that `pip download` would use, by their long names."""
    sections: dict[str, dict[str, str]] = {"global": {}, "download": {}}
    for path in _config_files():
        parser, fault = configparser.RawConfigParser(), ""
        try:
            parser.read(path)
        except (configparser.Error, UnicodeDecodeError) as error:
            fault = type(error).__name__
        if fault:  # The parser's error quotes the line, which may hold a password.
            raise InputError(
                f"pip's settings in {path} cannot be read ({fault}); correct that file."
            )
        for name in filter(parser.has_section, sections):
            sections[name] |= {_option(key): value for key, value in parser.items(name)}
    variables = {_option(k[4:]): value for k, value in os.environ.items() if k.startswith("PIP_")}
    layers = (*sections.values(), variables)
    return {key: value for layer in layers for key, value in layer.items() if value}


def _option(key: str) -> str:
    key = key.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(key, key)


def _config_files() -> list[Path]:
    """Later files override earlier ones."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return []
    folders = [*platformdirs.site_config_dir("pip", multipath=True).split(os.pathsep), "/etc"]
    if not (named and os.path.exists(named)):  # noqa: PTH110 (Path.exists can raise.)
        user = platformdirs.user_config_dir("pip")
        if sys.platform == "darwin" and not Path(user).is_dir():
            user = "~/.config/pip"
        folders += ["~/.pip", user]
    names = [*(f"{folder}/pip.conf" for folder in (*folders, sys.prefix)), named]
    return [Path(os.path.expanduser(name)) for name in names if name]  # noqa: PTH111 (As above.)
