"""`train`, which joins the training loop to the periodic evaluation and to Weights & Biases."""

import dataclasses
import os
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from substrates_rl._util.seeds import derive_seed
from substrates_rl.config.game import GameSettings
from substrates_rl.config.schema import Config
from substrates_rl.evaluation.evaluate import evaluate
from substrates_rl.players.selection import ScenarioFinder
from substrates_rl.players.strangers import STRANGERS_SCENARIOS
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.folder import Run
from substrates_rl.runs.population import Population
from substrates_rl.tracking import tracked
from substrates_rl.training.loop import Callback, run_training


def train(
    config: Config | Mapping[str, Any],
    out: str | os.PathLike[str] | None = None,
    *,
    resume: bool = False,
    trust: Trust = (),
    progress: bool = False,
    callbacks: Sequence[Callback] = (),
) -> Run:
    """Trains a population until `config.steps` or `config.seconds`, whichever comes first.

    Args:
        config: The run's settings. With `resume` it may be a dict of only the changes, such as
            `{"steps": "5M"}`, which is checked against the stored settings.
        out: The run's folder. It overrides `config.out`; with neither, a new one under `runs/`.
        resume: Continues the run in `out` from its newest checkpoint. Fields that `config` leaves
            out keep their stored values, and the budget is the run's total.
        trust: The user's files that a stored run may import.
        progress: Shows a progress bar on standard error.
        callbacks: Each is called with every update's metrics. Whatever one raises, the run is saved
            first. `StopTraining` ends the run without an error.

    Returns:
        The finished run.

    Raises:
        InputError: If the config cannot be trained, or `out` cannot be used.
        RunError: If a worker fails, a loss is not finite, or the disk is full.
        KeyboardInterrupt: After Ctrl-C, SIGTERM or SIGHUP, once the run is saved.
    """
    return run_training(
        config,
        out,
        resume=resume,
        trust=trust,
        progress=progress,
        callbacks=callbacks,
        score=_validation_return,
        track=tracked,
    )


def _validation_return(
    population: Population, config: Config, strangers: Sequence[Population]
) -> float:
    """Plays the same episodes each time, and other ones than `evaluate` plays by default."""
    finder = dataclasses.replace(
        ScenarioFinder.of(population, None, GameSettings()), strangers=strangers
    )
    results = evaluate(
        population,
        list(map(finder.find, STRANGERS_SCENARIOS)) if strangers else "self_play",
        episodes=config.evaluate_episodes,
        seed=derive_seed(config.seed, "validation"),
        workers=config.workers,
        allow_privileged=True,
    ).scenarios
    return statistics.fmean(result["focal_per_capita_return"] for result in results)
