import argparse
import json
import os
import sys
from pathlib import Path

from substrates_rl.cli.output import printing_aside, result_folder
from substrates_rl.cli.shared_flags import add_list, add_population, add_resume, add_scheduler
from substrates_rl.plugins.run_reference import RunReference


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_population(parser, "+")
    groups = "built_in, official, published, contest and strangers (default: built_in official)"
    add_list(parser, "--scenario", "NAME|FILE", f"names, TOML files, or the groups {groups}")
    default = "(default: the other populations, or the runs beside this one)"
    add_list(parser, "--strangers", "RUN", f"for that group {default}")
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
    add_resume(parser)
    add_list(parser, "--measures", "FILE.py:name", "your own measures of each episode")
    add_scheduler(parser)
    parser.add_argument("--json", action="store_true", help="print JSON in place of the table")


def run(arguments: argparse.Namespace) -> None:
    from substrates_rl.evaluation.evaluate import evaluate
    from substrates_rl.evaluation.table import print_evaluation

    options = dict(vars(arguments))
    population, scenarios, as_json = map(options.pop, ("population", "scenario", "json"))
    with result_folder(arguments, _home(arguments.population)) as folder, printing_aside():
        options["out"] = folder
        evaluation = evaluate(population, scenarios or None, progress=True, **options)
    if as_json:
        print(json.dumps(evaluation.as_dict(), indent=2), flush=True)
    else:
        print_evaluation(evaluation)
    print(f"Scores and episodes: {folder}", file=sys.stderr)


def _home(populations: list[str]) -> Path:
    run = RunReference.parse(populations[0]).path
    is_one_folder = len(populations) == 1 and run.is_dir() and os.access(run, os.W_OK)
    return (run if is_one_folder else Path("runs")) / "evaluations"
