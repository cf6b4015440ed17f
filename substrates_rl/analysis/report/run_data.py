"""Reads what a report needs from the runs under some folders."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from scenarios.spec import BUILT_IN_NAMES
from substrates_rl.analysis.smoothing import thinned, trailing_mean
from substrates_rl.config.schema import BOTS_MARK, Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import digest
from substrates_rl.plugins.references import substrate_label
from substrates_rl.runs import sweep_records
from substrates_rl.runs.metrics_log import METRICS_FILE
from substrates_rl.runs.metrics_table import MetricsTable, read_table
from substrates_rl.runs.provenance import read_sources

FINAL_SHARE = 0.1
PARTNERS_SHARE = 0.25  # Larger, since each partner has only a few of the episodes.
SOCIAL = ("efficiency", "equality", "sustainability", "peace")
_SMOOTHED_EPISODES = 16


@dataclasses.dataclass(frozen=True)
class Score:
    scenario: str
    seed: int
    sha256: str | None  # Of the scenario. None in release 0.1.0, and for built-in ones at home.
    episodes: int
    focal_return: float
    normalised: float | None
    score: float | None
    measures: dict[str, float | None]  # The social measures over all players, and the user's.
    published: dict[str, dict[str, float | None]]  # By agent.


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

    def final_measures(self) -> dict[str, float]:
        """Returns the mean of each of the user's measures, over the episodes that `final` takes."""
        known: dict[str, list[float]] = collections.defaultdict(list)
        for line in self._late("episodes").lines():
            for name, value in (line.get("measures") or {}).items():
                known[name] += [] if value is None else [value] * line["episodes"]
        return {name: float(np.mean(values)) for name, values in known.items() if values}

    @functools.cached_property
    def nested_curves(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The curve against agent steps of each `events/`, `measures/` and `partners/` name."""
        table = self.metrics.with_episodes("episodes")
        table = table.rows(thinned(len(table)))
        lines, every, curves = list(table.lines()), np.arange(len(table)), {}
        for kind, absent in (("events", 0), ("measures", None)):
            for name in sorted({name for line in lines for name in line.get(kind) or ()}):
                values = np.array([line.get(kind, {}).get(name, absent) for line in lines], float)
                means = trailing_mean(values, table["episodes"], _SMOOTHED_EPISODES, every)
                known = ~np.isnan(means)
                curves[f"{kind}/{name}"] = table["agent_steps"][known], means[known]
        kinds = [_by_kind(line.get("partner_returns") or {}) for line in lines]
        for kind in sorted({kind for own in kinds for kind in own}):
            known = np.array([kind in own for own in kinds])
            values = np.array([own[kind] for own in kinds if kind in own])
            means = trailing_mean(
                values, np.ones(len(values)), _SMOOTHED_EPISODES, every[: len(values)]
            )
            curves[f"partners/beside {kind}"] = table["agent_steps"][known], means
        return curves

    @functools.cached_property
    def parameters(self) -> int | None:
        """The number in one network. Release 0.1.0 logged none, so a checkpoint is read then."""
        if not np.isnan(logged := self.metrics["parameters"][-1]):
            return int(logged)
        from substrates_rl.runs.checkpoint import load_checkpoint  # It imports torch.

        with contextlib.suppress(InputError):  # A report needs no checkpoints.
            return sum(weight[0].numel() for weight in load_checkpoint(self.path).weights.values())
        return None

    def final_events(self) -> dict[str, float]:
        """Returns each event's mean count, over the episodes that `final` takes."""
        late, means = self._late("episodes"), collections.defaultdict[str, float](float)
        total = float(late["episodes"].sum())
        for line in late.lines():
            for name, count in (line.get("events") or {}).items():
                means[name] += count * line["episodes"] / total
        return dict(means)

    def final_partner_returns(self) -> dict[str, float]:
        """Returns the mean return beside each of a league's partners, in the last quarter."""
        table, known = self.metrics.with_episodes("episodes"), collections.defaultdict(list)
        is_late = table["agent_steps"] > (1 - PARTNERS_SHARE) * self.metrics["agent_steps"][-1]
        for line in table.rows(is_late).lines() if self.config.league else ():
            for name, value in line["partner_returns"].items():
                known[name].append(value)
        return {name: float(np.mean(values)) for name, values in known.items()}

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


def _by_kind(returns: dict[str, float]) -> dict[str, float]:
    """Averages over the partners of each kind, which is the first word of their names."""
    kinds = collections.defaultdict(list)
    for name, value in returns.items():
        kinds[name.split()[0]].append(value)
    return {kind: float(np.mean(values)) for kind, values in kinds.items()}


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
            scores += [
                _score(result["seed"], scenario, config)
                for scenario in result["scenarios"]
                if scenario.get("runs", 1) == 1
            ]
    with_bots = BOTS_MARK in (path / "config.toml").read_text("utf-8")
    digests = {
        place: own for place, source in read_sources(path).items() if (own := digest(source))
    }
    finished = config.share_done(last) >= 1
    return RunData(path, config, variant, metrics, finished, scores, with_bots, digests)


def _score(seed: int, scenario: dict[str, Any], config: Config) -> Score:
    """Reads one scenario's scores. Those in another substrate get its name."""
    label, name = substrate_label(scenario["substrate"]), scenario["name"]
    is_elsewhere = name in BUILT_IN_NAMES and label != substrate_label(config.substrate)
    # Runs in different variants are compared on the built-in scenarios of each one's own game.
    is_at_home = name in BUILT_IN_NAMES and scenario.get("in_training_game", True)
    normalised = scenario["normalized_score"]
    own = {name: value["mean"] for name, value in scenario.get("measures", {}).items()}
    return Score(
        f"{label}:{name}" if is_elsewhere else name,
        seed,
        None if is_at_home else scenario.get("sha256"),
        scenario["episodes"],
        scenario["focal_per_capita_return"],
        normalised,
        scenario.get("score", normalised and min(max(normalised, 0.0), 1.0)),  # 0.1.0 had none.
        {name: scenario.get(name) for name in SOCIAL} | own,
        scenario.get("published") or {},
    )
