"""The results published with Melting Pot 2.0, and the official score that they define."""

import collections
import math
import statistics
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from scenarios.spec import ScenarioError

_COLUMNS = ("scenario", "substrate", "mapla", "training_run", "focal_per_capita_return")
_LEAST_RANGE = 1e-6  # Published runs that lie closer together than this are all equal.
_Runs = dict[int, float]  # The return of each training run.


class Baselines:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._returns: dict[str, dict[str, _Runs]] = {}  # By scenario, then by agent.
        self._substrates: dict[str, list[str]] = collections.defaultdict(list)
        for scenario, substrate, agent, run, value in _read_rows(path):
            if scenario not in self._returns:
                self._substrates[substrate].append(scenario)
            agents = self._returns.setdefault(scenario, {})
            agents.setdefault(agent, {})[run] = value
            # Rewards in cooking are shared, so the prosocial variants had no separate runs.
            if substrate.startswith("collaborative_cooking") and agent in ("acb", "opre"):
                agents.setdefault(f"{agent}_prosocial", {}).setdefault(run, value)
        self._ranges = {}
        for scenario, agents in self._returns.items():
            exploiters = [
                agents.pop(name) for name in list(agents) if name.startswith("exploiter_")
            ]
            if exploiters:
                agents["exploiter"] = max(exploiters, key=lambda runs: max(runs.values()))
            values = [value for runs in agents.values() for value in runs.values()]
            if set(agents) != {"random"}:  # Random play alone sets no scale.
                self._ranges[scenario] = min(values) - 1e-8, max(values)

    def __contains__(self, scenario: str) -> bool:
        return scenario in self._returns

    def has_score(self, scenario: str) -> bool:
        """Returns whether a trained agent's result was published for the scenario."""
        return scenario in self._ranges

    def normalise(self, scenario: str, focal_per_capita_return: float) -> float | None:
        """Rescales a return so that 0 is the worst published run and 1 the best. Does not clip.

        Returns None if the scenario has no score, or if its published runs are all equal.
        """
        low, high = self._ranges.get(scenario, (0, 0))
        return (focal_per_capita_return - low) / (high - low) if high - low > _LEAST_RANGE else None

    def score(self, scenario: str, focal_per_capita_return: float) -> float | None:
        """Clips `normalise` to [0, 1]. Where all published runs are equal, reaching them is 1."""
        if not self.has_score(scenario):
            return None
        if (normalised := self.normalise(scenario, focal_per_capita_return)) is None:
            return float(focal_per_capita_return >= self._ranges[scenario][0])
        return min(max(normalised, 0.0), 1.0)

    def published(self, scenario: str) -> dict[str, dict[str, Any]]:
        """Returns each published agent's return and scores, averaged over its training runs."""
        means = {
            agent: statistics.fmean(r.values()) for agent, r in self._returns[scenario].items()
        }
        return {
            agent: {
                "focal_per_capita_return": x,
                "normalized_score": self.normalise(scenario, x),
                "score": self.score(scenario, x),
            }
            for agent, x in means.items()
        }

    def overall_scores(self) -> dict[str, float]:
        """Averages each agent's score over each substrate's scenarios, then over substrates.

        As in Melting Pot's notebook, a missing run counts as 0.
        """
        scored = (list(filter(self.has_score, names)) for names in self._substrates.values())
        groups = list(filter(None, scored))
        totals: dict[str, _Runs] = collections.defaultdict(lambda: collections.defaultdict(float))
        for names in groups:
            for name in names:
                for agent, runs in self._returns[name].items():
                    for run, value in runs.items():
                        share = (self.score(name, value) or 0) / len(names) / len(groups)
                        totals[agent][run] += share
        return {agent: statistics.fmean(runs.values()) for agent, runs in totals.items()}

    def comparable_scores(self, scenarios: Collection[str]) -> dict[str, float]:
        """As `overall_scores`, but each agent's mean is over the runs and scenarios that it has.

        Counting a missing run as 0 would flatter whoever is compared with that agent.
        """
        by_agent: dict[str, list[float]] = collections.defaultdict(list)
        for names in self._substrates.values():
            scores = collections.defaultdict(list)
            for name in filter(self.has_score, (name for name in names if name in scenarios)):
                for agent, published in self.published(name).items():
                    scores[agent].append(published["score"])
            for agent, values in scores.items():
                by_agent[agent].append(statistics.fmean(values))
        return {agent: statistics.fmean(values) for agent, values in by_agent.items()}


def _read_rows(path: Path) -> Iterable[tuple[Any, ...]]:
    import pyarrow
    from pyarrow import ipc

    fix = "Get Melting Pot's results file with `substrates-rl fetch baselines`."
    try:
        table = ipc.open_file(pyarrow.py_buffer(path.read_bytes())).read_all()
    except (OSError, pyarrow.ArrowException) as error:
        raise ScenarioError(f"cannot read {path} as a Feather file ({error}). {fix}") from error
    if missing := [column for column in _COLUMNS if column not in table.column_names]:
        raise ScenarioError(f"{path} has no column {missing[0]!r}. {fix}")
    rows = zip(*(table[column].to_pylist() for column in _COLUMNS), strict=True)
    return [row for row in rows if row[-1] is not None and math.isfinite(row[-1])]
