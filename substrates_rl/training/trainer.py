"""Runs updates: workers collect, the regime takes the rollout in, workers learn.

Every update is synchronous, and its result does not depend on the number of workers.
"""

import functools
import time
from typing import Any, Self

import numpy as np
import torch

from substrates_rl.agents.checkpoint import Checkpoint
from substrates_rl.agents.population import agent_rows
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.errors import RunError
from substrates_rl.rollout.pool import Pool
from substrates_rl.training import metrics
from substrates_rl.training.job import Job
from substrates_rl.training.memory import MemoryGauge
from substrates_rl.training.off_policy import OffPolicy
from substrates_rl.training.on_policy import OnPolicy
from substrates_rl.training.starting_point import initial_weights, starting_point
from substrates_rl.training.worker import TrainingWorker


class Trainer:
    def __init__(
        self, job: Job, checkpoint: Checkpoint | None = None, origin: Checkpoint | None = None
    ) -> None:
        """Goes on from `checkpoint`, or starts with the weights of `origin`, or with fresh ones."""
        config = job.config
        self.job = job
        self.buffer = RolloutBuffer(*job.rollout_shape())
        self.parameters = SharedArrays(job.parameter_specs())
        self.updates, self.agent_steps, self.seconds = 0, 0, 0.0
        self._episodes_started = [0] * config.rollout.envs
        self.regime = regime = (OffPolicy if job.off_policy else OnPolicy)(job, self.buffer)
        self._learners_arrays = [
            n for n in self.parameters.specs if n not in ("weights", "gradients")
        ]
        origin = checkpoint or origin or starting_point(job)
        self.trained_with_bots = job.has_bots or bool(origin and origin.trained_with_bots)
        self._privileged = sorted(
            {*job.privileged_in_training, *(origin.privileged_in_training if origin else ())}
        )
        if checkpoint:
            self._restore(checkpoint)
        else:
            for group, weights in zip(job.rows.groups, initial_weights(job, origin), strict=True):
                self.parameters["weights"][group] = weights.numpy()
            if job.off_policy:
                self.parameters["target_weights"][:] = self.parameters["weights"]
        build = functools.partial(
            TrainingWorker,
            job,
            self.buffer,
            self.parameters,
            regime.make_learner,
            self._episodes_started,
        )
        shared_files = [
            self.buffer.memory.descriptor,
            self.parameters.descriptor,
            *regime.shared_files,
        ]
        self._pool = Pool(job.workers, build, shared_files, may_fork=job.may_fork)
        self._episodes_started = [count + 1 for count in self._episodes_started]
        self._memory = MemoryGauge()
        self._clock: float | None = None

    def update(self) -> dict[str, Any]:
        """Collects one rollout, learns from it, and returns the line for `metrics.jsonl`."""
        start = self._clock or time.perf_counter()  # Logging and saving in between count too.
        self._delegated = 0.0
        collected = self._delegate("collect", self.updates, self.regime.behaviour(self.agent_steps))
        prepared = self.regime.prepare(self.updates, self.agent_steps, [c.tiles for c in collected])
        learned = [] if prepared.lesson is None else self._delegate("learn", self.tiles, *prepared)
        statistics = {
            name: np.concatenate([part.statistics[name] for part in learned])
            for name in (learned[0].statistics if learned else ())
        }
        if broken := [name for name, values in statistics.items() if not np.isfinite(values).all()]:
            raise _not_finite(broken[0], self.updates + 1)
        episodes = sorted((e for part in collected for e in part.episodes), key=lambda e: e.env)
        for episode in episodes:
            self._episodes_started[episode.env] += 1
        self._clock = time.perf_counter()
        elapsed = self._clock - start
        self.updates += 1
        self.agent_steps += self.job.steps_per_update
        self.seconds += elapsed
        return {
            "update": self.updates,
            "agent_steps": self.agent_steps,
            "env_steps": self.agent_steps // len(self.job.seating.own_seats),
            "seconds": self.seconds,
            **metrics.episode_metrics(episodes),
            **metrics.reward_metrics([part.sums for part in collected], self.job.steps_per_update),
            **self.regime.metrics(statistics),
            "tiles": sum(map(len, self.tiles.values())),
            "memory_bytes": self._memory.read(),
            "steps_per_second": self.job.steps_per_update / elapsed,
            **metrics.stage_metrics(
                [p.seconds for p in collected + learned], self.job.workers, elapsed
            ),
            "serial_seconds": elapsed - self._delegated,
        }

    @property
    def tiles(self) -> dict[str, np.ndarray]:
        """What the buffer's tile ids stand for, after an update."""
        return self.regime.tiles

    def checkpoint(self) -> Checkpoint:
        job = self.job
        if not np.isfinite(self.parameters["weights"]).all():
            raise _not_finite("a weight", self.updates)

        def named(array: str) -> dict[str, torch.Tensor]:
            rows = torch.from_numpy(self.parameters[array][[group[0] for group in job.rows.groups]])
            return {name: view.clone() for name, view in job.network.layout.views(rows).items()}

        return Checkpoint(
            config=job.config.as_dict(),
            privileged=job.adapter.spec.privileged,
            user_files=job.user_files,
            groups=job.groups,
            weights=named("weights"),
            learner={name: named(name) for name in self._learners_arrays} | self.regime.state(),
            updates=self.updates,
            agent_steps=self.agent_steps,
            seconds=self.seconds,
            episodes_started=list(self._episodes_started),
            agent_roles=list(job.roles),
            trained_with_bots=self.trained_with_bots,
            privileged_in_training=self._privileged,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._pool.close()

    def _delegate(self, method: str, *args: Any) -> list[Any]:
        """The results of the workers that had a part in it."""
        start = time.perf_counter()
        results = self._pool.call(method, *args)
        self._delegated += time.perf_counter() - start
        return [result for result in results if result]

    def _restore(self, checkpoint: Checkpoint) -> None:
        saved = {name: checkpoint.learner[name] for name in self._learners_arrays}
        for name, named in (saved | {"weights": checkpoint.weights}).items():
            rows = agent_rows(self.job.network, named, self.job.rows.groups)
            self.parameters[name][:] = rows.numpy()
        self.regime.restore(checkpoint.learner)
        self.updates, self.agent_steps = checkpoint.updates, checkpoint.agent_steps
        self.seconds = checkpoint.seconds
        self._episodes_started = list(checkpoint.episodes_started)


def _not_finite(what: str, update: int) -> RunError:
    return RunError(
        f"{what} is not finite (NaN or infinite) in update {update}, so training stopped. Try a "
        "new run with a lower --learning-rate."
    )
