"""Writes the checkpoints that are never pruned: snapshots, and the best by evaluation."""

import dataclasses
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.runs import checkpoint
from substrates_rl.runs.population import Population
from substrates_rl.training.trainer import Trainer

# Evaluates the agents of a run with that config, beside those strangers or in self-play.
Scorer = Callable[[Population, Config, Sequence[Population]], float]


class Snapshotter:
    def __init__(self, trainer: Trainer, folder: Path, score: Scorer) -> None:
        self._trainer, self._folder, self._score = trainer, folder, score
        self._best: float | None = None
        strangers = list(trainer.resolved.config.strangers)
        self._metric = "strangers_return" if strangers else "self_play_return"
        try:
            if (best := folder / checkpoint.BEST).exists():
                stored = checkpoint.load_checkpoint(best)
                if stored.config.get("strangers", []) == strangers:  # Or scores do not compare.
                    self._best = getattr(stored, self._metric)
        except InputError:
            warnings.warn(f"{best} is damaged; the next evaluation replaces it.", stacklevel=2)

    def after_update(self, is_last: bool) -> dict[str, Any]:
        """Snapshots and evaluates if either is due. Returns extra metrics for the update."""
        config = self._trainer.resolved.config
        snapshots = self._is_due(config.snapshot_steps)
        evaluates = self._is_due(config.evaluate_steps) or (is_last and config.evaluate_steps)
        if not (snapshots or evaluates):
            return {}
        now = dataclasses.replace(self._trainer.checkpoint(), learner={})
        if snapshots:
            path = self._folder / checkpoint.SNAPSHOTS / checkpoint.file_name(now)
            checkpoint.write_own_checkpoint(self._folder, path, now)
        if not evaluates:
            return {}
        population = Population(self._folder, now.user_files, now)
        score = self._score(population, config, self._trainer.resolved.strangers)
        metrics: dict[str, Any] = {self._metric: score}
        if self._best is None or score > self._best:
            self._best = score
            best = dataclasses.replace(now, **metrics)
            checkpoint.write_own_checkpoint(self._folder, self._folder / checkpoint.BEST, best)
        return metrics

    def _is_due(self, every: int | None) -> bool:
        trainer = self._trainer
        return (
            every is not None
            and trainer.agent_steps % every < trainer.resolved.dimensions.steps_per_update
        )
