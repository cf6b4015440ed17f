"""Tunes, trains and scores the zoo. Every command resumes, and gives each substrate one core.

round NAME   trains and scores the open substrates, into benchmarks/results/zoo_rounds.jsonl
train        trains the agents that the package lacks, or whose recipe has changed
score        scores the package's files, into its results.jsonl
"""

import argparse
import functools
import hashlib
import statistics
import subprocess
from pathlib import Path
from typing import Any

import substrates_rl as srl
from benchmarks import measure, trials
from benchmarks.trials import Result, Trial
from substrates_rl import zoo
from substrates_rl.analysis.report.run_data import find_runs
from substrates_rl.config.recipes import ZOO, Recipe, find_recipe
from substrates_rl.engine.catalogue import melting_pot_names
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.players.selection import official_for
from substrates_rl.runs.checkpoint import load_checkpoint, write_agents
from substrates_rl.runtime.resources import usable_cores

ROUNDS = measure.RESULTS_FOLDER / "zoo_rounds.jsonl"
SHIPPED = zoo.ZOO_FOLDER / zoo.RESULTS_FILE
SHIPPED_SEED, SHIPPED_EPISODES = 1000, 20
# No recipe is tuned on these, and their scenarios are played only by the committed agents.
HELD_OUT = (
    "bach_or_stravinsky_in_the_matrix__repeated",
    "chemistry__three_metabolic_cycles",
    "chemistry__two_metabolic_cycles_with_distractors",
    "chicken_in_the_matrix__arena",
    "collaborative_cooking__figure_eight",
    "collaborative_cooking__ring",
    "commons_harvest__closed",
    "pure_coordination_in_the_matrix__repeated",
    "rationalizable_coordination_in_the_matrix__arena",
    "running_with_scissors_in_the_matrix__one_shot",
    "stag_hunt_in_the_matrix__repeated",
    "territory__inside_out",
)
# The bots that we could obtain, from release 2.1, fill only these of the substrates' published
# scenarios. They are listed so that the score is over the same scenarios with a fuller set of bots.
PARTLY_FILLED: dict[str, tuple[int, ...]] = {
    "predator_prey__alley_hunt": (),
    "predator_prey__open": (4,),
    "predator_prey__orchard": (),
    "predator_prey__random_forest": (),
    "territory__inside_out": (2, 3, 4, 5),
    "territory__open": (2, 3),
    "territory__rooms": (2, 3),
}
# What a recipe can use that the published agents' training did not.
AIDS = {
    "sharing": "One network plays all the seats of a role.",
    "labels": "Agents see `CELLS`, which is read from their own pixels.",
    "shaping": "Bonuses for events, moves or stock are added to the rewards.",
    "social": "A player's training reward depends on the others' rewards.",
    "league": "Some seats have past selves, idlers, random players or partners with other tastes.",
    "teacher": "Agents imitate a script of ours, which knows the map and the player's place.",
    "variant": "Early training is in an easier variant of the game.",
}


def aids_of(config: srl.Config) -> list[str]:
    terms = {name for name, _ in config.reward_terms}
    social = {"prosocial", "inequity_aversion", "reciprocity"}
    is_used = {
        "sharing": config.network.sharing != "none",
        "labels": "CELLS" in (config.observation.observe or ()),
        "shaping": terms - social,
        "social": terms & social or config.reward_options.get("mix"),
        "league": config.league or config.teaching.partners,
        "teacher": config.teaching.is_used,
        "variant": config.early_options,
    }
    return [aid for aid in AIDS if is_used[aid]]


def recipe_of(substrate: str) -> Recipe:
    return find_recipe(ZOO, substrate)


def _values(substrate: str, seed: int) -> dict[str, Any]:
    return recipe_of(substrate).values | {"substrate": substrate, "seed": seed}


def round_trials(name: str, seed: int, share: float, episodes: int) -> list[Trial]:
    """Returns a trial for each open substrate, with `share` of its recipe's steps."""
    found = []
    for substrate in (name for name in melting_pot_names() if name not in HELD_OUT):
        values = _values(substrate, seed)
        steps = round(share * (srl.Config(**values).step_budget or 0))
        found.append(Trial(f"{name}-{substrate}", values | {"steps": steps}, episodes))
    return found


def shipped_trials() -> list[Trial]:
    names = melting_pot_names()
    return [Trial(name, _values(name, SHIPPED_SEED), SHIPPED_EPISODES) for name in names]


def scored_scenarios(substrate: str) -> list[str]:
    if substrate in PARTLY_FILLED:
        return [f"{substrate}_{number}" for number in PARTLY_FILLED[substrate]]
    baselines = load_baselines()
    if baselines is None:
        raise SystemExit("Scores need the published results. Run `substrates-rl fetch baselines`.")
    return [
        scenario.name for scenario in official_for(substrate) if baselines.has_score(scenario.name)
    ]


def _play_round(trial: Trial, out: Path) -> Result:
    run, cost = trials.train(trial, out)
    substrate, folder = run.config.substrate, run.path / "evaluations" / "published"
    scores = _scores(run, substrate, trial.episodes, run.config.seed, folder)
    return cost | {"recipe": recipe_of(substrate).name} | _end_of_training(run) | scores


def _end_of_training(run: srl.Run) -> Result:
    """Returns what recipes are tuned by, since the scenarios may be played only between rounds."""
    [data], _ = find_runs([run.path], None)
    final, events = data.final(), data.final_means("events")
    return {
        "training_return": None if final is None else round(final, 2),
        "events": {name: round(count, 1) for name, count in sorted(events.items())},
    }


def _ship(trial: Trial, out: Path) -> Result:
    run, cost = trials.train(trial, out)
    write_agents(zoo.ZOO_FOLDER / f"{trial.name}{zoo.SUFFIX}", load_checkpoint(run.path))
    return cost | {"recipe": recipe_of(trial.name).name, "aids": aids_of(run.config)}


def _score_shipped(result: Result, out: Path) -> Result:
    name, sha256 = result["name"], _sha256(result["name"])
    scores = _scores(zoo.ZOO_PREFIX + name, name, SHIPPED_EPISODES, 0, out / f"{name}-{sha256[:8]}")
    return result | {"sha256": sha256} | scores


def _scores(population: Any, substrate: str, episodes: int, seed: int, out: Path) -> Result:
    play = functools.partial(srl.evaluate, episodes=episodes, seed=seed, workers=1)
    if not (scenarios := scored_scenarios(substrate)):
        [trained], [random] = (
            play(each, "self_play", substrate=substrate).scenarios
            for each in (population, "random")
        )
        returns = {"self_play": _return(trained), "random": _return(random)}
        return {"episodes": episodes, "score": None, "returns": returns}
    evaluation = play(population, scenarios, out=out, resume=out.exists())
    suite = evaluation.suite
    return {
        "episodes": episodes,
        "score": round(suite["score"], 4),
        "ci95": [round(end, 4) for end in suite["ci95"]],
        "published": {agent: round(score, 4) for agent, score in suite["published"].items()},
        "returns": {row["name"].rpartition("_")[2]: _return(row) for row in evaluation.scenarios},
    }


def _return(scenario: dict[str, Any]) -> list[float]:
    """Returns the focal return, and half the width of its interval."""
    low, high = scenario["ci95"]
    return [round(scenario["focal_per_capita_return"], 2), round((high - low) / 2, 2)]


def _sha256(substrate: str) -> str:
    return hashlib.sha256(zoo.zoo_file(substrate).read_bytes()).hexdigest()


def _is_committed() -> bool:
    """Whether the zoo is whole, has today's recipes, and is in git as it is."""
    command = ["git", "status", "--porcelain", "--", f"*{zoo.SUFFIX}"]
    status = subprocess.run(command, cwd=zoo.ZOO_FOLDER, capture_output=True, check=True)
    return not status.stdout and not trials.missing(shipped_trials(), SHIPPED)


def print_rounds(file: Path) -> None:
    """Prints each substrate's score in each round, those with the most to gain first."""
    by_substrate: dict[str, dict[str, Result]] = {}
    for result in trials.stored(file).values():
        name, _, substrate = result["name"].partition("-")
        if result["score"] is not None:
            by_substrate.setdefault(substrate, {})[name] = result
    names = sorted({name for by_round in by_substrate.values() for name in by_round})
    rows = []
    for substrate, by_round in by_substrate.items():
        last = by_round[max(by_round)]
        scores = [f"{by_round[name]['score']:.2f}" if name in by_round else "" for name in names]
        rows.append((last["score"], last["published"]["acb"], substrate, scores))
    table = [[substrate, *scores, f"{acb:.2f}"] for _, acb, substrate, scores in sorted(rows)]
    measure.print_table(["Substrate", *names, "ACB"], table)
    if rows:
        ours, acb = statistics.fmean(row[0] for row in rows), statistics.fmean(r[1] for r in rows)
        print(f"\nLatest scores of {len(rows)} substrates: {ours:.3f}. ACB: {acb:.3f}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("command", choices=["round", "train", "score"])
    parser.add_argument("name", nargs="?", help="of the round; left out, only the table is printed")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of substrates' names")
    parser.add_argument(
        "--share", type=float, default=1.0, help="of each recipe's steps in a round"
    )
    parser.add_argument("--episodes", type=int, default=8, help="of each scenario in a round")
    parser.add_argument("--seed", type=int, default=1, help="of a round")
    parser.add_argument("--cores", type=int, default=usable_cores())
    parser.add_argument("--out", type=Path, default=Path("runs/zoo"))
    given = parser.parse_args()

    def is_wanted(name: str) -> bool:
        return any(part in name for part in given.only)

    jobs: list[Any] = []
    if given.command == "round":
        done = {result["name"] for result in trials.stored(ROUNDS).values()}
        if given.name:
            every = round_trials(given.name, given.seed, given.share, given.episodes)
            jobs = [trial for trial in every if is_wanted(trial.name) and trial.name not in done]
        trials.run_all(functools.partial(_play_round, out=given.out), jobs, ROUNDS, given.cores)
        print_rounds(ROUNDS)
    elif given.command == "train":
        jobs = [
            trial for trial in trials.missing(shipped_trials(), SHIPPED) if is_wanted(trial.name)
        ]
        trials.run_all(functools.partial(_ship, out=given.out), jobs, SHIPPED, given.cores)
    else:
        withheld = () if _is_committed() else HELD_OUT
        for name, result in zoo.zoo_results().items():
            if is_wanted(name) and name not in withheld and result.get("sha256") != _sha256(name):
                jobs.append(result)
        trials.run_all(functools.partial(_score_shipped, out=given.out), jobs, SHIPPED, given.cores)
        if withheld:
            print("The held-out substrates are scored once all of the zoo's files are committed.")


if __name__ == "__main__":
    main()
