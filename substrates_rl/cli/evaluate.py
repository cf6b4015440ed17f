import argparse
import contextlib
import json
import os
import sys
from pathlib import Path

from substrates_rl.cli.shared_flags import add_population, add_scheduler


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_population(parser)
    parser.add_argument(
        "--scenario",
        nargs="+",
        action="extend",
        metavar="NAME|FILE",
        help="names, TOML files, or the groups built_in and official (default: both groups)",
    )
    parser.add_argument(
        "--episodes", default=20, metavar="N", help="of each (default: 20; Melting Pot plays 100)"
    )
    parser.add_argument("--baselines", metavar="FILE", help="published results, if not the fetched")
    parser.add_argument("--workers", default="auto", metavar="N", help="(default: one a core)")
    parser.add_argument(
        "--allow-privileged", action="store_true", help="score a privileged run, unofficially"
    )
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="(default: a new folder in RUN/evaluations)"
    )
    add_scheduler(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(arguments: argparse.Namespace) -> None:

    from substrates_rl._util import files
    from substrates_rl.evaluation.evaluate import evaluate
    from substrates_rl.evaluation.results import prepare_folder
    from substrates_rl.evaluation.table import print_evaluation

    if arguments.out:
        prepare_folder(arguments.out)
    names = ("substrate", "episodes", "seed", "bots", "baselines", "workers", "trust", "scheduler")
    with contextlib.redirect_stdout(sys.stderr):  # A user's policy may print.
        evaluation = evaluate(
            arguments.population,
            arguments.scenario,
            allow_privileged=arguments.allow_privileged,
            progress=True,
            **{name: getattr(arguments, name) for name in names},
        )
    if arguments.json:
        print(json.dumps(evaluation.as_dict(), indent=2), flush=True)
    else:
        print_evaluation(evaluation)
    home = Path(arguments.population)
    home = home if home.exists() else Path(arguments.population.rpartition("@")[0] or home)
    is_own_run = home.is_dir() and os.access(home, os.W_OK)
    folder = arguments.out or files.new_folder(
        (home if is_own_run else Path("runs")) / "evaluations"
    )
    print(f"Scores and episodes: {evaluation.save(folder)}", file=sys.stderr)
