"""Picks the command, and turns errors into one message and an exit status."""

import argparse
import difflib
import importlib
import re
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from substrates_rl._util.addresses import scrubbed
from substrates_rl._util.shadowing import refuse_shadows
from substrates_rl._util.wording import shown
from substrates_rl.errors import InputError, RunError, describe_os_error, is_bad_input, unknown_name

_COMMANDS = {
    "list": "show the substrates, scenarios or encoders, or a substrate's options, map or labels",
    "train": "train a population on a substrate",
    "plan": "show what train would do and how much memory it would take",
    "check": "test your plug-ins against their contracts",
    "evaluate": "score a population on scenarios",
    "crossplay": "play populations or snapshots beside each other, and draw their returns",
    "schelling": "draw the Schelling diagram of two populations, and test for a social dilemma",
    "watch": "record an episode as a GIF or an MP4",
    "record": "write episodes' observations, actions and rewards as Parquet",
    "play": "take a seat beside agents or bots, in a browser",
    "export": "write a run's agents as ONNX, with a Policy for stock Melting Pot",
    "sweep": "train and evaluate a grid of configs",
    "report": "compare runs or sweeps on one HTML page",
    "audit": "find what a small sprite size hides in a substrate",
    "fetch": "put the substrates, the bots or the published results in the cache",
    "doctor": "check this machine's engine, content, bots, cache and GPU",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if stray := re.match(r"unrecognized arguments:.*?(?<!\S)(--[^\s=]+)", message):
            raise self._unknown_flag(stray[1])
        raise InputError(f"{scrubbed(message)}. See `{self.prog} --help`.")

    def _unknown_flag(self, flag: str) -> InputError:
        """Builds an error that suggests a similar flag, or one that contains all the words."""
        names = [name[2:] for name in self._option_string_actions if name.startswith("--")]
        typed = flag[2:].lower().replace("_", "-")
        words = set(typed.split("-"))
        longer = [name for name in names if words <= set(name.split("-"))]
        near = difflib.get_close_matches(typed, names, 1, 0.75) or sorted(longer, key=len)
        offer = f"; did you mean '--{near[0]}'?" if near else f". See `{self.prog} --help`."
        return InputError(f"unknown flag {flag!r}{offer}")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            _run(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt as interruption:
        print(f"interrupted{': ' if str(interruption) else ''}{interruption}", file=sys.stderr)
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has closed the pipe.
        sys.stdout = sys.stderr
        return 0
    except (RunError, OSError) as error:
        cause = describe_os_error(error) if isinstance(error, OSError) else error
        print(f"error: {shown(cause)}", file=sys.stderr)
        return 1
    except ImportError as error:
        if not (error.name or "").startswith("dmlab2d"):
            raise
        print(f"error: {error}. `substrates-rl doctor` says what to do.", file=sys.stderr)
        return 1
    except ValueError as error:
        if not is_bad_input(error):
            raise
        print(f"error: {shown(error)}", file=sys.stderr)
        return 2
    return 0


def _run(argv: list[str]) -> None:
    if not argv or argv[0].startswith("-"):
        _print_overview(argv)
        return
    name, *rest = argv
    if name not in _COMMANDS:
        raise unknown_name("command", name, _COMMANDS)
    refuse_shadows()
    command = importlib.import_module(f"substrates_rl.cli.{name}")
    parser = _Parser(f"substrates-rl {name}", description=_COMMANDS[name], allow_abbrev=False)
    command.add_arguments(parser)
    command.run(parser.parse_args(rest))


def _print_overview(argv: list[str]) -> None:
    parser = _Parser("substrates-rl", description="Train and test agents on Melting Pot.")
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    if parser.parse_args(argv).version:
        print(importlib.import_module("substrates_rl").__version__)
    else:
        parser.print_help()


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"warning: {shown(message)}", file=sys.stderr)
