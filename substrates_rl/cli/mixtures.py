"""What the commands `crossplay` and `schelling` share."""

import argparse
import contextlib
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from substrates_rl.cli.shared_flags import add_game


def play_and_print(
    function: Callable[..., Any], arguments: argparse.Namespace, show: Callable[[Any], None]
) -> None:
    from substrates_rl._util import files

    options = dict(vars(arguments))
    as_json = options.pop("json")
    with contextlib.redirect_stdout(sys.stderr):  # A user's policy may print.
        result = function(**options, progress=True)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2), flush=True)
    else:
        show(result)
    folder = arguments.out or result.save(files.new_folder(Path("runs", function.__name__)))
    print(f"Table and plot: {folder}", file=sys.stderr)


def add_mixture_flags(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("--episodes", default=20, metavar="N", help="of each mixture (default: 20)")
    parser.add_argument("--out", metavar="DIR", help=f"(default: a new folder in runs/{name})")
    add_game(parser)
    parser.add_argument("--workers", default="auto", metavar="N", help="(default: one a core)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
