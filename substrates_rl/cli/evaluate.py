import argparse
import contextlib
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from substrates_rl.cli.shared_flags import add_population, add_scheduler


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_population(parser, "+")
    parser.add_argument(
        "--scenario",
        nargs="+",
        action="extend",
        metavar="NAME|FILE",
        help="names, TOML files, or the groups built_in, official, published, contest and "
        "strangers (default: built_in official)",
    )
    parser.add_argument(
        "--strangers",
        nargs="+",
        action="extend",
        default=[],
        metavar="RUN",
        help="for that group (default: the other populations, or the runs beside this one)",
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
    parser.add_argument(
        "--resume",
        action="store_true",
        help="keep the episodes that --out holds, and play the rest",
    )
    parser.add_argument(
        "--measures",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE.py:name",
        help="your own measures of each episode",
    )
    add_scheduler(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.evaluation.evaluate import evaluate
    from substrates_rl.evaluation.table import print_evaluation

    options = dict(vars(arguments))
    population, scenarios, as_json = map(options.pop, ("population", "scenario", "json"))
    with (
        _folder(arguments) as folder,
        contextlib.redirect_stdout(sys.stderr),
    ):  # Policies may print.
        options["out"] = folder
        evaluation = evaluate(population, scenarios, progress=True, **options)
    if as_json:
        print(json.dumps(evaluation.as_dict(), indent=2), flush=True)
    else:
        print_evaluation(evaluation)
    print(f"Scores and episodes: {folder}", file=sys.stderr)


@contextlib.contextmanager
def _folder(arguments: argparse.Namespace) -> Iterator[Path]:
    """Yields --out, the newest folder to resume, or a new one that is removed if it stays empty."""
    from substrates_rl._util import files
    from substrates_rl.evaluation.journal import JOURNAL_FILE

    if arguments.out:
        yield arguments.out
        return
    name = arguments.population[0].removeprefix("run:")
    home = Path(name if Path(name).exists() else name.rpartition("@")[0] or name)
    is_own = len(arguments.population) == 1 and home.is_dir() and os.access(home, os.W_OK)
    parent = (home if is_own else Path("runs")) / "evaluations"
    journals = list(parent.glob(f"*/{JOURNAL_FILE}")) if arguments.resume else []
    if journals:
        yield max(journals, key=lambda path: path.stat().st_mtime).parent
        return
    missing = [path for path in (parent, parent.parent) if not path.exists()]
    folder = files.new_folder(parent)
    try:
        yield folder
    finally:
        (folder / ".lock").unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            for path in (folder, *missing):
                path.rmdir()
