"""Trains and evaluates one trial."""

import dataclasses
import os
import signal
import sys
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from scenarios.spec import Scenario
from substrates_rl._util import files
from substrates_rl.api import train
from substrates_rl.errors import InputError, RunError
from substrates_rl.evaluation.evaluate import evaluate
from substrates_rl.plugins.identity import Sources
from substrates_rl.runs.naming import checkpoint_paths
from substrates_rl.sweeps.grid import Trial

LOG_FILE = "log.txt"


@dataclasses.dataclass(frozen=True)
class Assignment:
    trial: Trial
    scenarios: list[Scenario]
    evaluation: dict[str, Any]  # More arguments for `evaluate`.
    sources: Sources
    scenario_hashes: list[str]
    group: str | None = None  # The sweep's name in Weights & Biases.
    argv: list[str] = dataclasses.field(default_factory=lambda: list(sys.argv))  # The sweep's.

    @property
    def goal(self) -> dict[str, Any]:
        """The budget and the evaluation settings. A finished trial runs again if they change."""
        config = self.trial.config
        return {
            "steps": config.steps,
            "seconds": config.seconds,
            "scenarios": [scenario.name for scenario in self.scenarios],
            "episodes": self.evaluation["episodes"],
            "evaluation_seed": self.evaluation["seed"],
        }


def work(assignment: Assignment, folder: Path, workers: int) -> bool:
    """Trains or resumes a trial, and evaluates it. Returns False if a signal stopped it.

    It redirects the process's output and handles SIGTERM, so it needs a process of its own.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOG_FILE).open("a") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The sweep gets it too, and sends SIGTERM.
    sys.argv = assignment.argv  # The run's provenance has the command.
    if assignment.group:
        os.environ.setdefault("WANDB_RUN_GROUP", assignment.group)
    config = assignment.trial.config.model_copy(update={"workers": workers})
    try:
        resume, trust = bool(checkpoint_paths(folder)), assignment.evaluation["trust"]
        run = train(config, folder, resume=resume, trust=trust)
        if assignment.scenarios:
            options: Any = {"workers": workers, "allow_privileged": run.privileged}
            options["measures"] = run.config.measures
            evaluation = evaluate(run, assignment.scenarios, **options, **assignment.evaluation)
            evaluation.save(files.new_folder(folder / "evaluations"))
    except KeyboardInterrupt:
        return False
    return True


def work_elsewhere(
    assignment: Assignment, workers: int, variables: Mapping[str, str], folder: Path
) -> Exception | None:
    """As `work`, with more environment variables. Returns its failure, in a form that pickles."""
    os.environ.update(variables)
    try:
        if not work(assignment, folder, workers):
            raise RunError("it was stopped by a signal.")
    except Exception as error:
        failure = RunError(describe(error))
        failure.add_note("".join(traceback.format_exception(error)))
        return failure
    return None


def describe(error: BaseException) -> str:
    is_ours = isinstance(error, InputError | RunError)
    return str(error) if is_ours else f"{type(error).__name__}: {error}"
