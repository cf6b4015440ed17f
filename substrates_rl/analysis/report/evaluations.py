"""Finds saved evaluations, and gives each score to the run whose weights earned it."""

import collections
import contextlib
import csv
import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from scenarios.scoring import equality, per_capita
from substrates_rl._util.text_files import as_cell
from substrates_rl.analysis.report.run_data import SOCIAL, RunData
from substrates_rl.evaluation.results import EPISODES_FILE, SCORES_FILE
from substrates_rl.runs.migrations.results import label_names_run

_FOLDER = "evaluations"
FOCAL_RETURN = "focal return"
Row = dict[str, Any]
Episodes = dict[str, list[float | None]]  # Each measure's value in each episode.


@dataclasses.dataclass(frozen=True)
class Score:
    """One run's play of one scenario."""

    run: RunData
    scenario: Row  # As in scores.json, where its figures may be pooled over several runs.
    seed: int
    values: Episodes
    has_episodes: bool  # Without episodes.csv, each measure has only its mean.
    cast: tuple[str, ...]  # The scenario's hashes, for all runs of the evaluation.
    content: str  # The hash of a modified Melting Pot tree, or "".


def find_scores(folders: Sequence[Path], runs: Sequence[RunData], notes: list[str]) -> list[Score]:
    """Returns the scores of the runs' last checkpoints, oldest first."""
    by_steps = collections.defaultdict(list)
    for run in runs:
        by_steps[run.agent_steps].append(run)
    scores: list[Score] = []
    for file in sorted(_score_files(folders, runs), key=lambda f: (f.stat().st_mtime, f)):
        try:
            evaluation = _Evaluation(file)
            found = [
                score
                for index, population in enumerate(evaluation.populations)
                for run in by_steps.get(population["agent_steps"], ())
                if evaluation.is_of(population, run)
                for score in evaluation.scores(index, run)
            ]
        except (OSError, ValueError, KeyError, TypeError) as error:
            notes.append(f"{file} could not be read, and is left out: {error!r}")
            continue
        if not all(score.has_episodes for score in found):
            notes.append(f"{file} has lost its {EPISODES_FILE}: its intervals cover seeds only.")
        scores += found
    return scores


def _score_files(folders: Sequence[Path], runs: Sequence[RunData]) -> set[Path]:
    """Looks below the folders, and wherever `evaluate` saves by default."""
    homes = {above for run in runs for above in run.path.resolve().parents} | {Path("runs")}
    found = {file for home in homes for file in home.glob(f"{_FOLDER}/*/{SCORES_FILE}")}
    for folder in folders:
        for here, below, names in os.walk(folder):
            below[:] = [name for name in below if not name.startswith(".")]
            found |= {Path(here, SCORES_FILE)} if SCORES_FILE in names else set()
    return {file.resolve() for file in found}


class _Evaluation:
    def __init__(self, file: Path) -> None:
        self._folder, self._result = file.parent, json.loads(file.read_bytes())
        self.populations: list[Row] = []
        if isinstance(self._result, dict) and "scenarios" in self._result:  # Else it is the user's.
            self.populations = self._result.get("runs") or [self._result]

    def is_of(self, population: Row, run: RunData) -> bool:
        if "weights_sha256" in population and run.weights:
            return bool(population["weights_sha256"] == run.weights)
        label, is_alone = population.get("population", ""), len(self.populations) == 1
        return label_names_run(label, self._folder, is_alone, run.path.resolve(), run.agent_steps)

    def scores(self, index: int, run: RunData) -> Iterator[Score]:
        population, tree = self.populations[index], self._result.get("content") or {}
        label = population.get("population")
        for played in population["scenarios"]:
            key = played["substrate"], played["name"]
            scenario = self._scenario(population, played, run) | played
            namesakes = sum(
                other.get("population") == label and key in map(_key, other["scenarios"])
                for other in self.populations[:index]
            )
            csv_label = as_cell(label) if len(self.populations) > 1 else None
            episodes = self._episodes.get((csv_label, namesakes, *map(as_cell, key)))
            rows = [row for other in self.populations for row in other["scenarios"]]
            hashes = {row.get("sha256") for row in [*rows, scenario] if _key(row) == key}
            yield Score(
                run,
                scenario,
                self._result["seed"],
                episodes or _means(scenario),
                bool(episodes),
                tuple(sorted(filter(None, hashes))),
                "" if tree.get("unmodified", True) else tree["sha256"],
            )

    def _scenario(self, population: Row, played: Row, run: RunData) -> Row:
        """Finds the full row. Of several with one name, old files leave only the game to go by."""

        def likeness(row: Row) -> tuple[Any, ...]:
            options, trained = row.get("substrate_options", {}), run.config.substrate_options
            return (
                row.get("variant") == population.get("variant"),
                row.get("sha256") == played.get("sha256"),
                row.get("game_sha256") == played.get("game_sha256"),
                sum(options.get(name) == value for name, value in trained.items()),
                -len(options),
                row.get("map") == run.config.map,
                row.get("players") == len(run.config.roles or ()),
            )

        rows = [row for row in self._result["scenarios"] if _key(row) == _key(played)]
        return dict(max(rows, key=likeness))

    @functools.cached_property
    def _episodes(self) -> dict[tuple[Any, ...], Episodes]:
        """By population, its earlier namesakes, substrate and scenario."""
        seats: dict[tuple[Any, ...], dict[str, list[Row]]] = collections.defaultdict(dict)
        seen: collections.Counter[tuple[Any, ...]] = collections.Counter()
        with (
            contextlib.suppress(FileNotFoundError),
            (self._folder / EPISODES_FILE).open(encoding="utf-8", newline="") as file,
        ):
            for row in csv.DictReader(file):
                label = row["population"] if len(self.populations) > 1 else None
                place = label, row["substrate"], row["scenario"], row["episode"], row["seat"]
                key = label, seen[place], row["substrate"], row["scenario"]
                kept = {name: x for name, x in row.items() if not name.startswith("event.")}
                seats[key].setdefault(row["episode"], []).append(kept)
                seen[place] += 1
        tables = {key: list(map(_measured, rows.values())) for key, rows in seats.items()}
        return {
            key: {name: [episode[name] for episode in table] for name in table[0]}
            for key, table in tables.items()
        }


def _key(scenario: Row) -> tuple[str, str]:
    return scenario["substrate"], scenario["name"]


def _measured(seats: list[Row]) -> dict[str, float | None]:
    """Returns an episode's measures, from its rows."""
    focal = [float(seat["return"]) for seat in seats if seat["focal"] == "True"]
    values = {FOCAL_RETURN: per_capita(focal)}
    if "efficiency" in seats[0]:  # Release 0.1.0 had no social measures.
        columns = [*SOCIAL, *(name for name in seats[0] if name.startswith("measure."))]
        texts = {name.removeprefix("measure."): seats[0].get(name) for name in columns}
        values |= {name: float(text) if text else None for name, text in texts.items()}
        values["equality"] = equality([float(seat["return"]) for seat in seats])
    return values


def _means(scenario: Row) -> Episodes:
    means = {FOCAL_RETURN: scenario["focal_per_capita_return"]}
    if scenario.get("runs", 1) == 1:
        means |= {name: scenario.get(name) for name in SOCIAL}
        means |= {name: value["mean"] for name, value in scenario.get("measures", {}).items()}
    return {name: [mean] for name, mean in means.items()}
