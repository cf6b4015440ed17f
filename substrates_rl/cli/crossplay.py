import argparse
from typing import Any

from substrates_rl._util.wording import with_margin
from substrates_rl.cli.mixtures import add_mixture_flags, play_and_print


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "populations",
        nargs="+",
        metavar="POPULATION",
        help="runs, RUN@STEP, RUN@all, a folder of runs, random, noop or FILE.py:factory",
    )
    add_mixture_flags(parser, "crossplay")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.analysis.crossplay import crossplay

    play_and_print(crossplay, arguments, _show)


def _show(result: Any) -> None:
    from substrates_rl._util.terminal import plain_table, wide_console

    table = plain_table("return of", *(f"beside\n{name}" for name in result.short_names))
    for name, row in zip(result.short_names, result.estimates, strict=True):
        table.add_row(name, *(with_margin(mean, interval, 1) for mean, *interval in row))
    wide_console().print("\n± is the 95% interval", table)
