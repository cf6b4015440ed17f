"""Trains and scores many runs, each on one core, and keeps their results in one small file.

The file has a JSON line for each finished trial, so a study resumes on any machine that has it.
"""

import dataclasses
import functools
import hashlib
import json
import multiprocessing
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import substrates_rl as srl
from benchmarks import measure
from substrates_rl._util.files import write_atomically
from substrates_rl._util.nesting import merge

Result = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Trial:
    name: str
    values: Mapping[str, Any]  # As in a config file.
    episodes: int  # Of each published scenario.

    @property
    def config(self) -> srl.Config:
        """With a budget in seconds, the learning rate falls over all of it."""
        schedule = {"ppo": {"anneal_steps": None}} if self.values.get("seconds") else {}
        return srl.Config(**merge(dict(self.values), {"workers": 1, **schedule}))

    @property
    def key(self) -> str:
        """Changes with the settings, a recipe's included, so that old results are not reused."""
        settings = self.config.model_dump(mode="json", exclude_unset=True), self.episodes
        digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()
        return f"{self.name}-{digest[:8]}"


def stored(file: Path) -> dict[str, Result]:
    """Returns the results in `file`, by their trials' keys."""
    lines = file.read_text().splitlines() if file.exists() else []
    return {result["key"]: result for result in map(json.loads, lines)}


def missing(trials: Iterable[Trial], file: Path) -> list[Trial]:
    done = stored(file)
    return [trial for trial in trials if trial.key not in done]


def run_missing(trials: Sequence[Trial], file: Path, out: Path, cores: int) -> None:
    run_all(functools.partial(_run, out=out), missing(trials, file), file, cores)


def run_all(work: Callable[[Any], Result], jobs: Sequence[Any], file: Path, cores: int) -> None:
    """Starts the jobs in order, each in a new process, and stores their results as they come."""
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(cores, context, max_tasks_per_child=1) as pool:
        for future in as_completed([pool.submit(work, job) for job in jobs]):
            _store(result := future.result(), file)
            print(f"{result['name']}: {result.get('score') or 'done'}", flush=True)


def results_of(trials: Iterable[Trial], file: Path) -> list[Result]:
    """Leaves out the trials that are not finished."""
    done = stored(file)
    return [done[trial.key] for trial in trials if trial.key in done]


def train(trial: Trial, out: Path) -> tuple[srl.Run, Result]:
    """Returns the run and its cost. One that was interrupted resumes from its folder in `out`."""
    folder = out / trial.key
    run = srl.train(trial.config, folder, resume=folder.exists(), progress=False)
    end = run.metrics[-1]
    return run, {
        "name": trial.name,
        "key": trial.key,
        "hardware": measure.hardware(),
        "seconds": round(end["seconds"]),
        "agent_steps": end["agent_steps"],
    }


def _run(trial: Trial, out: Path) -> Result:
    run, cost = train(trial, out)
    seed, folder = run.config.seed, run.path / "evaluations" / "published"
    options: dict[str, Any] = {"out": folder, "resume": folder.exists(), "workers": 1}
    scores = srl.evaluate(run, "published", episodes=trial.episodes, seed=seed, **options)
    suite = scores.suite
    return cost | {
        "episodes": trial.episodes,
        "score": round(suite["score"], 4),
        "acb": round(suite["published"]["acb"], 4),
        "returns": [round(row["focal_per_capita_return"], 2) for row in scores.scenarios],
    }


def _store(result: Result, file: Path) -> None:
    """Replaces any result of the same name."""
    file.parent.mkdir(exist_ok=True)
    by_name = {entry["name"]: entry for entry in (*stored(file).values(), result)}
    lines = "".join(f"{json.dumps(by_name[name])}\n" for name in sorted(by_name))
    write_atomically(file, lines.encode())
