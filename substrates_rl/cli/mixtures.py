"""What the commands `crossplay` and `schelling` share."""

import argparse
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from substrates_rl.cli.output import printing_aside, result_folder
from substrates_rl.cli.shared_flags import add_game, add_resume


def play_and_print(
    function: Callable[..., Any], arguments: argparse.Namespace, show: Callable[[Any], None]
) -> None:
    options = dict(vars(arguments))
    as_json = options.pop("json")
    with result_folder(arguments, Path("runs", function.__name__)) as folder, printing_aside():
        result = function(**options | {"out": folder}, progress=True)
    if as_json:
        print(json.dumps(result.as_dict(), indent=2), flush=True)
    else:
        show(result)
        _show_provenance(result)
    print(f"Table and plot: {folder}", file=sys.stderr)


def _show_provenance(result: Any) -> None:
    from substrates_rl.runs.provenance import Provenance

    described = zip(*map(result.game.get, ("provenance", "agent_steps")), strict=True)
    for name, (record, steps) in zip(result.populations, described, strict=True):
        if record:
            print(f"{name}: {Provenance.from_dict(record).describe(steps)}")


def add_mixture_flags(parser: argparse.ArgumentParser, name: str) -> None:
    parser.add_argument("--episodes", default=20, metavar="N", help="of each mixture (default: 20)")
    parser.add_argument("--out", metavar="DIR", help=f"(default: a new folder in runs/{name})")
    add_resume(parser)
    add_game(parser)
    parser.add_argument("--workers", default="auto", metavar="N", help="(default: one a core)")
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")
