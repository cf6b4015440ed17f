"""Scenario evaluation of a random policy, against Melting Pot's own with TensorFlow bots."""

import argparse
import csv
import functools
import json
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.peers.venvs import peer_command
from substrates_rl.players.bot_files import bots_folder
from substrates_rl.runtime.resources import usable_cores

SCENARIOS = ("clean_up_0", "prisoners_dilemma_in_the_matrix__arena_0")


def ours(scenario: str, bots: Path, episodes: int) -> Sample:
    """The whole command is timed, start-up included."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "substrates_rl", "evaluate", "random", "--bots", bots]
        finished = measure.run(
            [*command, "--scenario", scenario, "--episodes", episodes, "--out", out]
        )
        with Path(out, "episodes.csv").open() as file:
            steps = sum(int(row["steps"]) for row in csv.DictReader(file) if row["seat"] == "0")
    return Sample(steps / finished.seconds, finished.peak_bytes, {"length": steps / episodes})


def stock(scenario: str, bots: Path, episodes: int, processes: int) -> Sample:
    """Timed without its imports, which would weigh too much on so few episodes."""
    command = peer_command("tensorflow", "stock_evaluation", bots, scenario, episodes)
    finished = measure.run(*[command] * processes)
    reports = [json.loads(line) for line in finished.output.splitlines() if line.startswith("{")]
    return Sample(
        sum(report["steps"] / report["seconds"] for report in reports), finished.peak_bytes
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bots")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--stock-episodes", type=int, default=4)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    if (bots := bots_folder(arguments.bots)) is None:
        parser.error("this needs the official bots: run `substrates-rl fetch bots`")
    rows = []
    for scenario in SCENARIOS:
        theirs = functools.partial(stock, scenario, bots, arguments.stock_episodes)
        contenders = {
            "substrates-rl": functools.partial(ours, scenario, bots, arguments.episodes),
            "stock": functools.partial(theirs, 1),
            "stock, a process for each core": functools.partial(theirs, usable_cores()),
        }
        samples = measure.alternate(contenders, arguments.repeats)
        # Episodes end at random, so both sides are counted in episodes of the same mean length.
        length = samples["substrates-rl"][0].details["length"]
        for name, rounds in samples.items():
            lead = (
                measure.ratio(samples["substrates-rl"], rounds) if name != "substrates-rl" else ""
            )
            speed = f"{measure.median_speed(rounds) / length:.2f}"
            rows.append([scenario, name, speed, lead, measure.peak_megabytes(rounds)])
    measure.print_table(["Scenario", "", "Episodes a second", "Our lead", "Peak MB"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
