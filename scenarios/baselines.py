"""The results published with Melting Pot 2.0, and the official score that they define."""

import collections
import math
import statistics
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

from scenarios.spec import ScenarioError

_COLUMNS = ("scenario", "substrate", "mapla", "training_run", "focal_per_capita_return")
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
            self._ranges[scenario] = min(values) - 1e-8, max(values)

    def __contains__(self, scenario: str) -> bool:
        return scenario in self._returns

    def normalise(self, scenario: str, focal_per_capita_return: float) -> float:
        """Rescales a return so that 0 is the worst published run and 1 the best. Does not clip."""
        low, high = self._ranges[scenario]
        return (focal_per_capita_return - low) / (high - low)

    def published(self, scenario: str) -> dict[str, dict[str, float]]:
        """Returns each published agent's return and score, averaged over its training runs."""
        means = {
            agent: statistics.fmean(r.values()) for agent, r in self._returns[scenario].items()
        }
        return {
            agent: {"focal_per_capita_return": x, "normalized_score": self.normalise(scenario, x)}
            for agent, x in means.items()
        }

    def mean_scores(self, scenarios: Collection[str]) -> dict[str, float]:
        """Averages each agent's score over `scenarios`. As upstream, a missing run counts as 0."""
        return self._weighted_scores(dict.fromkeys(scenarios, 1 / len(scenarios)))

    def overall_scores(self) -> dict[str, float]:
        """Averages each agent's score over each substrate's scenarios, then over substrates."""
        groups = self._substrates.values()
        weights = {name: 1 / len(names) / len(groups) for names in groups for name in names}
        return self._weighted_scores(weights)

    def _weighted_scores(self, weights: dict[str, float]) -> dict[str, float]:
        totals: dict[str, _Runs] = collections.defaultdict(lambda: collections.defaultdict(float))
        for scenario, weight in weights.items():
            for agent, runs in self._returns[scenario].items():
                for run, value in runs.items():
                    totals[agent][run] += weight * self.normalise(scenario, value)
        return {agent: statistics.fmean(runs.values()) for agent, runs in totals.items()}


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
