"""What each league scores against self-play, at equal seconds on one core.

It runs the trials of leagues.toml that ../results/leagues.jsonl lacks, and prints the table.
"""

import argparse
import statistics
import tomllib
from pathlib import Path

from benchmarks import measure
from benchmarks.trials import Result, Trial, results_of, run_missing
from substrates_rl._util.nesting import merge
from substrates_rl.runtime.resources import usable_cores

STUDY = Path(__file__).with_suffix(".toml")
RESULTS = measure.RESULTS_FOLDER / "leagues.jsonl"
Study = dict[str, dict[str, list[Trial]]]  # By substrate and then variant, one for each seed.


def read_study(file: Path = STUDY) -> Study:
    tables = tomllib.loads(file.read_text())
    study: Study = {}
    for substrate, values in tables["substrates"].items():
        variants = values.pop("variants", tables["variants"])
        options = values.pop("league_options", {})
        options["hardest"] = options.get("diverse", {})
        study[substrate] = {}
        for variant, changes in variants.items():
            config = merge(values, changes) | {"substrate": substrate}
            if "league" in changes:
                config["league_options"] = options.get(changes["league"], {})
            study[substrate][variant] = [
                Trial(f"{substrate}-{variant}-{seed}", config | {"seed": seed}, tables["episodes"])
                for seed in tables["seeds"]
            ]
    return study


def _scores(results: list[Result]) -> str:
    scores = [result["score"] for result in results]
    each = ", ".join(f"{score:.2f}" for score in scores)
    return f"{statistics.fmean(scores):.2f} ({each})" if scores else ""


def _steps(results: list[Result]) -> str:
    """A range, since equal seconds give unequal steps on machines that differ or are shared."""
    millions = [result["agent_steps"] / 1e6 for result in results]
    return f"{min(millions):.1f}M to {max(millions):.1f}M"


def print_table(study: Study, file: Path) -> None:
    names = list(dict.fromkeys(name for variants in study.values() for name in variants))
    rows, machines = [], set()
    for substrate, variants in study.items():
        results = {name: results_of(variants.get(name, []), file) for name in names}
        if every := [result for of_variant in results.values() for result in of_variant]:
            minutes = statistics.fmean(result["seconds"] for result in every) / 60
            row = substrate, f"{minutes:.0f}", _steps(every), f"{every[0]['acb']:.2f}"
            rows.append([*row, *map(_scores, results.values())])
            machines |= {result["hardware"] for result in every}
    measure.print_table(["Substrate", "Minutes", "Steps", "ACB", *names], rows)
    print("", *sorted(machines), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[""], help="only trials with one in their name")
    parser.add_argument("--cores", type=int, default=usable_cores())
    parser.add_argument("--out", type=Path, default=Path("runs/leagues"))
    parser.add_argument("--table", action="store_true", help="run nothing")
    arguments, study = parser.parse_args(), read_study()
    # The variants of one seed run next to each other, and so on the same machine.
    trials = [
        trial
        for variants in study.values()
        for of_seed in zip(*variants.values(), strict=True)
        for trial in of_seed
        if any(name in trial.name for name in arguments.names)
    ]
    if not arguments.table:
        run_missing(trials, RESULTS, arguments.out, arguments.cores)
    print_table(study, RESULTS)


if __name__ == "__main__":
    main()
