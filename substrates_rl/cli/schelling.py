import argparse
from typing import Any

from substrates_rl._util.wording import with_margin
from substrates_rl.cli.mixtures import add_mixture_flags, play_and_print


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a run, RUN@STEP, random, noop or FILE.py:factory"
    parser.add_argument("cooperators", metavar="COOPERATORS", help=text)
    parser.add_argument("defectors", metavar="DEFECTORS", help="likewise")
    add_mixture_flags(parser, "schelling")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.analysis.schelling import schelling

    play_and_print(schelling, arguments, _show)


def _show(result: Any) -> None:
    from substrates_rl._util.terminal import plain_table, wide_console

    returns, gains = (
        plain_table("other cooperators", "cooperator", "defector"),
        plain_table("", "gain"),
    )
    for row in result.rows():
        cells = (
            with_margin(row[side], [row[f"{side}_high"]], 1) for side in ("cooperator", "defector")
        )
        returns.add_row(str(row["other_cooperators"]), *cells)
    for name, (mean, *interval) in result.gains.items():
        gains.add_row(name.replace("_", " "), with_margin(mean, interval, 1))
    wide_console().print("\n± is the 95% interval", returns, gains, f"\n{result.verdict()}")
