"""A random focal policy beside its published returns: a check of the whole evaluation harness.

Each scenario's row is saved in --results as it ends, and the same command plays only the rest.
"""

import argparse
import csv
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import substrates_rl as srl
from benchmarks import measure
from benchmarks.venvs import peer_command
from scenarios.scoring import estimate
from substrates_rl._util.text_files import as_csv
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.players import bot_files
from substrates_rl.players.selection import all_official

_PUBLISHED_EPISODES = 100
Row = dict[str, Any]


def play(scenario: str, episodes: int, seed: int) -> Row:
    [score] = srl.evaluate("random", scenario, episodes=episodes, seed=seed).scenarios
    mean, high = score["focal_per_capita_return"], score["ci95"][1]
    published = score["published"]["random"]["focal_per_capita_return"]
    # The published figure is a mean of episodes too, with the same spread.
    allowed = (high - mean) * math.sqrt(1 + episodes / _PUBLISHED_EPISODES)
    return (
        {"scenario": scenario, "seed": seed, "episodes": episodes}
        | {"ours": round(mean, 3), "margin": round(high - mean, 3)}
        | {"published": round(published, 3)}
        | {"agrees": "yes" if abs(mean - published) <= allowed + 1e-9 else "no"}
    )


def mismatches(names: Sequence[str], episodes: int, seed: int, results: Path) -> list[Row]:
    """Plays the scenarios that `results` lacks, and returns the rows that fall outside."""
    rows: list[Row] = []
    if results.exists():
        for row in csv.DictReader(results.read_text().splitlines()):
            rows.append(row | {key: float(row[key]) for key in ("ours", "margin", "published")})
    own = {row["scenario"]: row for row in rows if int(row["seed"]) == seed}
    for name in (name for name in names if name not in own):
        try:
            own[name] = play(name, episodes, seed)
        except srl.ScenarioError as error:
            print(f"{name} cannot run: {error}", flush=True)
            continue
        rows.append(own[name])
        results.write_bytes(as_csv(rows))
    played = [own[name] for name in names if name in own]
    outside = [row for row in played if row["agrees"] == "no"]
    print(f"With seed {seed}, {len(outside)} of {len(played)} scenarios fall outside.", flush=True)
    return outside


def stock_return(scenario: str, episodes: int) -> str:
    command = peer_command(
        "tensorflow", "stock_evaluation", bot_files.bots_folder(), scenario, episodes
    )
    mean, _, high = estimate(measure.run(command).report["returns"])
    return "" if mean is None or high is None else f"{mean:.2f} ± {high - mean:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", help="default: all with a published score")
    parser.add_argument("--results", type=Path, default="runs/random_returns.csv")
    parser.add_argument("--episodes", type=int, default=20)
    parser.add_argument("--again", type=int, default=100, help="new episodes after a mismatch")
    parser.add_argument("--stock-episodes", type=int, default=0, help="after a second mismatch")
    arguments = parser.parse_args()
    arguments.results.parent.mkdir(parents=True, exist_ok=True)
    if (baselines := load_baselines()) is None:
        parser.error("the published results are missing; run `substrates-rl fetch baselines`.")
    names = arguments.scenarios or list(filter(baselines.has_score, all_official()))
    outside = mismatches(names, arguments.episodes, 0, arguments.results)
    rows = []
    for row in mismatches([r["scenario"] for r in outside], arguments.again, 1, arguments.results):
        name, count = row["scenario"], arguments.stock_episodes
        ours, published = f"{row['ours']:.2f} ± {row['margin']:.2f}", f"{row['published']:.2f}"
        rows.append([name, ours, published, stock_return(name, count) if count else ""])
    measure.print_table(["Scenario", "Ours", "Published", "Stock"], rows)


if __name__ == "__main__":
    main()
