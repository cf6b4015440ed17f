"""What each substrate's own recipe scores on its official scenarios, beside the published agents.

Finished runs and scores in --out are reused, so seeds can be run apart and then tabled together.
"""

import argparse
import json
import statistics
from pathlib import Path
from typing import Any

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.config.recipes import recipes
from substrates_rl.evaluation.results import SCORES_FILE
from substrates_rl.players.selection import official_for

TARGETS = (
    "territory__open_2",
    "territory__open_3",
    "prisoners_dilemma_in_the_matrix__arena_1",
    "commons_harvest__open_0",
    "coins_0",
)
_PUBLISHED = {"random": "Random", "acb": "ACB", "vmpo": "V-MPO", "opre": "OPRE"}


def trained(recipe: str, seed: int, out: Path, workers: Any) -> srl.Run:
    folder = out / f"{recipe}-{seed}"
    config = srl.Config(recipe=recipe, seed=seed, workers=workers)
    return srl.train(config, folder, resume=folder.exists())


def score(run: srl.Run, scenario: str, episodes: int, workers: Any) -> dict[str, Any] | None:
    """None where the bots are missing. Each run meets episodes of its own."""
    folder = run.path / "evaluations" / f"{scenario}-{episodes}"
    if not (folder / SCORES_FILE).exists():
        try:
            result = srl.evaluate(
                run, scenario, episodes=episodes, seed=run.config.seed, workers=workers
            )
        except (srl.InputError, srl.ScenarioError) as error:
            print(f"{scenario} is left out: {error}", flush=True)
            return None
        result.save(folder)
    return json.loads((folder / SCORES_FILE).read_text())["scenarios"][0]


def scenario_row(runs: list[srl.Run], scores: list[dict[str, Any]]) -> list[object]:
    ends, first = [run.metrics[-1] for run in runs], scores[0]
    published = first["published"] or {}
    return [
        f"**{first['name']}**" if first["name"] in TARGETS else first["name"],
        f"{ends[0]['agent_steps'] / 1e6:.1f}M",
        f"{statistics.fmean(end['seconds'] for end in ends) / 60:.1f}",
        *(
            f"{row['focal_per_capita_return']:.1f} ± {(row['ci95'][1] - row['ci95'][0]) / 2:.1f}"
            for row in scores
        ),
        *(
            f"{published[agent]['focal_per_capita_return']:.1f}" if agent in published else ""
            for agent in _PUBLISHED
        ),
    ]


def main() -> None:
    named = [name for name, recipe in recipes().items() if "substrate" in recipe.values]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="*", default=named, help=f"default: {' '.join(named)}")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 102])
    parser.add_argument("--episodes", type=int, default=100, help="of each target scenario")
    parser.add_argument("--other-episodes", type=int, default=5, help="of each other one")
    parser.add_argument("--workers", default="1")
    parser.add_argument("--out", type=Path, default=Path("runs/recipes"))
    arguments = parser.parse_args()
    rows, workers = [], arguments.workers
    for recipe in arguments.recipes:
        runs = [trained(recipe, seed, arguments.out, workers) for seed in arguments.seeds]
        for name in (scenario.name for scenario in official_for(runs[0].config.substrate)):
            episodes = arguments.episodes if name in TARGETS else arguments.other_episodes
            if scores := [row for run in runs if (row := score(run, name, episodes, workers))]:
                rows.append(scenario_row(runs, scores))
                print(*rows[-1], flush=True)
    seeds = [f"Seed {seed}" for seed in arguments.seeds]
    measure.print_table(["Scenario", "Steps", "Minutes", *seeds, *_PUBLISHED.values()], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
