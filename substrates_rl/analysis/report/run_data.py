"""Reads what a report needs from the runs under some folders."""

import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl.analysis.smoothing import trailing_mean
from substrates_rl.config.schema import BOTS_MARK, Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import digest
from substrates_rl.runs import sweep_records
from substrates_rl.runs.metrics_log import METRICS_FILE, read_metrics
from substrates_rl.runs.sources import read_sources

FINAL_SHARE = 0.1
_SMOOTHED_EPISODES = 16


@dataclasses.dataclass(frozen=True)
class Score:
    scenario: str
    seed: int
    sha256: str | None  # Of the scenario. Release 0.1.0 kept none.
    episodes: int
    focal_return: float
    normalised: float | None
    equality: float | None


@dataclasses.dataclass(frozen=True)
class RunData:
    path: Path
    config: Config
    variant: str | None  # As its sweep calls it.
    metrics: list[dict[str, Any]]
    finished: bool
    scores: list[Score]  # Of the last checkpoint, oldest first.
    trained_with_bots: bool
    digests: dict[str, str]  # Of the user's code and of co-players, by place in the config.

    def curve(self, against: str, key: str = "per_capita_return") -> tuple[np.ndarray, np.ndarray]:
        """At each update in which episodes ended, the mean of the last sixteen or so."""
        lines = [line for line in self.metrics if line["episodes"] and line.get(key) is not None]
        if not lines:
            return np.zeros(0), np.zeros(0)
        episodes = np.array([line["episodes"] for line in lines])
        values = np.array([line[key] for line in lines], float)
        means = trailing_mean(values, episodes, _SMOOTHED_EPISODES)
        return np.array([line[against] for line in lines]), means

    def final(self, key: str = "per_capita_return") -> float | None:
        """The mean over the episodes of the last tenth of training, or else over the last ones."""
        if not (late := self._late(key)):
            return None
        return float(np.average([x[key] for x in late], weights=[x["episodes"] for x in late]))

    def final_events(self) -> dict[str, float]:
        """Each event's count, over the episodes that `final` takes."""
        late = self._late("events")
        names = {name for line in late for name in line["events"]}
        weights = [line["episodes"] for line in late]
        return {
            n: float(np.average([x["events"].get(n, 0) for x in late], weights=weights))
            for n in names
        }

    def _late(self, key: str) -> list[dict[str, Any]]:
        lines = [line for line in self.metrics if line["episodes"] and line.get(key) is not None]
        start = (1 - FINAL_SHARE) * self.metrics[-1]["agent_steps"]
        return [line for line in lines if line["agent_steps"] > start] or lines[-1:]

    @property
    def speed(self) -> float:
        """Agent steps a second, after the first update."""
        first, last = self.metrics[0], self.metrics[-1]
        if first is last:
            return first["steps_per_second"]
        return (last["agent_steps"] - first["agent_steps"]) / (last["seconds"] - first["seconds"])


def find_runs(folders: Sequence[Path], steps: int | None) -> tuple[list[RunData], list[str]]:
    """The runs, and notes on what is left out. With `steps`, each is cut off there."""
    runs: dict[Path, RunData] = {}
    notes: list[str] = []
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is no folder; name a run, a sweep, or a folder of them.")
        for path, variant in _run_folders(folder, notes):
            try:
                if (run := _read_run(path, variant, steps)).metrics:
                    runs.setdefault(path.resolve(), run)
            except (ValueError, KeyError) as error:
                notes.append(f"{path} could not be read, and is left out: {error}")
    if not runs:
        where = ", ".join(map(str, folders))
        raise InputError(" ".join([f"there is no run with metrics under {where}.", *notes[:3]]))
    return list(runs.values()), notes


def _run_folders(folder: Path, notes: list[str]) -> Iterator[tuple[Path, str | None]]:
    for here, below, names in os.walk(folder):
        below[:] = sorted(name for name in below if not name.startswith("."))
        if sweep_records.SWEEP_FILE in names:
            below.clear()
            trials = sweep_records.trial_states(Path(here))
            if unfinished := sum(trial["status"] == sweep_records.PENDING for trial in trials):
                notes.append(
                    f"{unfinished} of the {len(trials)} trials in {here} are not finished."
                )
            for trial in trials:
                if trial["status"] == sweep_records.FAILED:
                    notes.append(
                        f"Trial {trial['number']} ({trial['label']}) failed: {trial['error']}"
                    )
                path = Path(here, sweep_records.TRIALS_FOLDER, trial["name"])
                if (path / METRICS_FILE).exists():
                    yield path, trial["variant"]
        elif METRICS_FILE in names and "config.toml" in names:
            below.clear()
            yield Path(here), None


def _read_run(path: Path, variant: str | None, steps: int | None) -> RunData:
    config, metrics = Config.load(path / "config.toml"), read_metrics(path)
    if steps:
        config = config.replace(steps=steps, seconds=None)
        reached = (n for n, line in enumerate(metrics, 1) if line["agent_steps"] >= steps)
        metrics = metrics[: next(reached, None)]
    last = metrics[-1] if metrics else {"agent_steps": 0, "seconds": 0}
    scores = []
    for file in sorted(path.glob("evaluations/*/scores.json"), key=lambda f: f.stat().st_mtime):
        result = json.loads(file.read_bytes())
        if result["agent_steps"] == last["agent_steps"]:
            scores += [_score(result["seed"], scenario) for scenario in result["scenarios"]]
    with_bots = BOTS_MARK in (path / "config.toml").read_text("utf-8")
    digests = {
        place: own for place, source in read_sources(path).items() if (own := digest(source))
    }
    finished = config.share_done(last) >= 1
    return RunData(path, config, variant, metrics, finished, scores, with_bots, digests)


def _score(seed: int, scenario: dict[str, Any]) -> Score:
    keys = ("episodes", "focal_per_capita_return", "normalized_score", "focal_equality")
    return Score(scenario["name"], seed, scenario.get("sha256"), *(scenario[key] for key in keys))
