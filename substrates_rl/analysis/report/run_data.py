"""Reads what a report needs from the runs under some folders."""

import collections
import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl.analysis.smoothing import thinned, trailing_mean
from substrates_rl.config.schema import BOTS_MARK, Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import digest
from substrates_rl.runs import sweep_records
from substrates_rl.runs.metrics_log import METRICS_FILE
from substrates_rl.runs.metrics_table import MetricsTable, read_table
from substrates_rl.runs.provenance import read_sources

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
    variant: str | None  # The variant's name in its sweep.
    metrics: MetricsTable
    finished: bool
    scores: list[Score]  # Of the last checkpoint, oldest first.
    trained_with_bots: bool
    digests: dict[str, str]  # Of the user's code and of co-players, by place in the config.

    def curve(self, against: str, key: str = "per_capita_return") -> tuple[np.ndarray, np.ndarray]:
        """Returns x and y at the updates in which episodes ended: the mean of about the last 16."""
        table = self.metrics.with_episodes(key)
        shown = thinned(len(table))
        return table[against][shown], trailing_mean(
            table[key], table["episodes"], _SMOOTHED_EPISODES, shown
        )

    def final(self, key: str = "per_capita_return") -> float | None:
        """Returns the mean over episodes in the last tenth of training, or the last ones."""
        late = self._late(key)
        return float(np.average(late[key], weights=late["episodes"])) if len(late) else None

    def final_events(self) -> dict[str, float]:
        """Returns each event's mean count, over the episodes that `final` takes."""
        late, means = self._late("episodes"), collections.defaultdict[str, float](float)
        total = float(late["episodes"].sum())
        for line in late.lines():
            for name, count in (line.get("events") or {}).items():
                means[name] += count * line["episodes"] / total
        return dict(means)

    def _late(self, key: str) -> MetricsTable:
        table = self.metrics.with_episodes(key)
        is_late = table["agent_steps"] > (1 - FINAL_SHARE) * self.metrics["agent_steps"][-1]
        return table.rows(is_late if is_late.any() else slice(-1, None))

    @property
    def speed(self) -> float:
        """Agent steps per second, excluding the first update unless it is the only one."""
        steps, seconds = self.metrics["agent_steps"], self.metrics["seconds"]
        if len(steps) == 1:
            return float(self.metrics["steps_per_second"][0])
        return float((steps[-1] - steps[0]) / (seconds[-1] - seconds[0]))


def find_runs(folders: Sequence[Path], steps: int | None) -> tuple[list[RunData], list[str]]:
    """Returns the runs, truncated at `steps` if given, and notes on those that were skipped."""
    runs: dict[Path, RunData] = {}
    notes: list[str] = []
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder; name a run, a sweep, or a folder of them.")
        for path, variant in _run_folders(folder, notes):
            try:
                if len((run := _read_run(path, variant, steps)).metrics):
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
    config, metrics = Config.load(path / "config.toml"), read_table(path)
    if steps:
        config = config.replace(steps=steps, seconds=None)
        metrics = metrics.rows(slice(np.searchsorted(metrics["agent_steps"], steps) + 1))
    last = {key: float(metrics[key].max(initial=0)) for key in ("agent_steps", "seconds")}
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
