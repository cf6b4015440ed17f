"""Reads what a report needs from the runs under some folders."""

import collections
import contextlib
import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl.analysis.smoothing import thinned, trailing_mean
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.plugins.identity import Sources
from substrates_rl.runs import sweep_records
from substrates_rl.runs.metrics_log import METRICS_FILE
from substrates_rl.runs.metrics_table import MetricsTable, read_table
from substrates_rl.runs.provenance import (
    Provenance,
    read_provenance,
    read_sources,
    stored_config,
    weights_at,
)

FINAL_SHARE = 0.1
PARTNERS_SHARE = 0.25  # Larger, since each partner has only a few of the episodes.
SOCIAL = ("efficiency", "equality", "sustainability", "peace")
_SMOOTHED_EPISODES = 16


@dataclasses.dataclass(frozen=True)
class RunData:
    path: Path
    config: Config
    variant: str | None  # The variant's name in its sweep.
    metrics: MetricsTable
    finished: bool
    provenance: Provenance
    sources: Sources

    @property
    def agent_steps(self) -> int:
        return int(self.metrics["agent_steps"][-1])

    @functools.cached_property
    def weights(self) -> str | None:
        return weights_at(self.path, self.agent_steps)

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

    def final_means(self, kind: str) -> dict[str, float]:
        """Returns the mean of each of the `events` or `measures`, over the episodes of `final`."""
        late = self._late("episodes")
        return {
            name: float(np.average(values[known], weights=late["episodes"][known]))
            for name, values in _nested_columns(list(late.lines()), kind).items()
            if (known := ~np.isnan(values)).any()
        }

    @functools.cached_property
    def nested_curves(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """The curve against agent steps of each event, measure, reward term and kind of partner."""
        table = self.metrics.with_episodes("episodes")
        table = table.rows(thinned(len(table)))
        lines, every, curves = list(table.lines()), np.arange(len(table)), {}
        for kind in ("events", "measures", "reward_terms"):
            for name, values in sorted(_nested_columns(lines, kind).items()):
                means = trailing_mean(values, table["episodes"], _SMOOTHED_EPISODES, every)
                known = ~np.isnan(means)
                curves[f"{kind}/{name}"] = table["agent_steps"][known], means[known]
        kinds = [_by_kind(line.get("partner_returns") or {}) for line in lines]
        for kind in sorted({kind for returns in kinds for kind in returns}):
            known = np.array([kind in returns for returns in kinds])
            values = np.array([returns[kind] for returns in kinds if kind in returns])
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


def _nested_columns(lines: list[dict[str, Any]], kind: str) -> dict[str, np.ndarray]:
    """Returns each name's values, [update]. A missing event did not occur; a measure is unknown."""
    tables, absent = [line.get(kind) or {} for line in lines], 0 if kind == "events" else None
    names = dict.fromkeys(name for table in tables for name in table)
    return {name: np.array([table.get(name, absent) for table in tables], float) for name in names}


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
    config, metrics = stored_config(path), read_table(path)
    if steps:
        config = config.replace(steps=steps, seconds=None)
        metrics = metrics.rows(slice(np.searchsorted(metrics["agent_steps"], steps) + 1))
    last = {key: float(metrics[key].max(initial=0)) for key in ("agent_steps", "seconds")}
    finished = config.share_done(last) >= 1
    provenance, sources = read_provenance(path), read_sources(path)
    return RunData(path, config, variant, metrics, finished, provenance, sources)
