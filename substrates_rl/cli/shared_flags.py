"""Flags that several commands take."""

import argparse
import contextlib
import tomllib
from typing import Any

from substrates_rl._util.nesting import merge, nested
from substrates_rl.errors import InputError


class Keywords(argparse.Action):
    """Parses KEY=VALUE arguments. Values are read as TOML, or else as strings."""

    def __call__(self, parser: Any, namespace: Any, words: Any, flag: str | None = None) -> None:
        values = getattr(namespace, self.dest, None) or {}
        for word in words:
            key, equals, text = word.partition("=")
            if not equals:
                raise InputError(f"{flag} takes KEY=VALUE, and not {word!r}.")
            try:
                value = tomllib.loads(f"value = {text}")["value"]
            except tomllib.TOMLDecodeError:
                value = {"True": True, "False": False}.get(text, text)
                with contextlib.suppress(ValueError):
                    value = float(text)  # Such as .5
            values = merge(values, nested({key: value}))
        setattr(namespace, self.dest, values)


class Once(argparse.Action):
    """For a flag whose values might be expected to add up, where only the last would count."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest, self.default)) not in (self.default, value):
            raise InputError(f"{flag} takes one value, and got {earlier} and {value}; keep one.")
        setattr(namespace, self.dest, value)


def add_trust(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--trust",
        action="append",
        default=[],
        metavar="FILE.py",
        help="let a stored run import this file, which it was built with",
    )


def add_population(parser: argparse.ArgumentParser, nargs: str | None = None) -> None:
    many = "; or several, a folder of runs, RUN@all, or zoo" * bool(nargs)
    parser.add_argument(
        "population",
        nargs=nargs,
        metavar="RUN|zoo:SUBSTRATE|random|FILE.py:factory",
        help="a run (or RUN@STEP, RUN@best), the zoo's agents, the random policy, or a function "
        f"that makes policies{many}",
    )
    add_game(parser)
    parser.add_argument("--bots", metavar="DIR", help="the official bots, if not the fetched ones")


def add_one_scenario(parser: argparse.ArgumentParser) -> None:
    add_population(parser)
    text = "(default: self_play)"
    parser.add_argument(
        "--scenario", action=Once, default="self_play", metavar="NAME|FILE", help=text
    )


def add_game(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--substrate", metavar="NAME", help="the substrate (default: the run's)")
    parser.add_argument("--seed", default=0, metavar="N", help="fixes the episodes (default: 0)")
    parser.add_argument(
        "--substrate-options",
        nargs="+",
        action=Keywords,
        metavar="KEY=VALUE",
        help="change the game's parameters; see `list options`",
    )
    parser.add_argument("--players", metavar="N", help="change the number of seats")
    parser.add_argument("--map", metavar="FILE", help="replace the map; see `list map`")
    add_trust(parser)


def add_list(parser: argparse.ArgumentParser, flag: str, metavar: str, text: str) -> None:
    """Adds a flag that takes several values, and may be repeated."""
    parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=text)


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="work on this Dask cluster, and not on this machine"
    )


def add_resume(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--resume",
        action="store_true",
        help="keep the episodes that --out holds, and play the rest",
    )
