"""One worker's share of an update: some environments to play, then some rows to train."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl._util.seeding import seeded
from substrates_rl._util.seeds import derive_seed
from substrates_rl.algorithms.base import Algorithm, Tiles, UpdateSpec
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.rollout.collector import Collected, Collector, CollectorSpec
from substrates_rl.rollout.hooks import Briefing
from substrates_rl.rollout.shared_tiles import Renumbering
from substrates_rl.runtime.allocator import keep_freed_memory
from substrates_rl.runtime.heartbeat import expecting_beats, paused
from substrates_rl.runtime.resources import share
from substrates_rl.runtime.serve import WorkerContext

_SECONDS_FOR_AN_AGENT_STEP = 0.001  # A gradient step on a large rollout sends no heartbeat.


class Learned(NamedTuple):
    statistics: dict[str, np.ndarray]  # Each [row], for this worker's rows.
    seconds: dict[str, float]


class TrainingWorker:
    def __init__(
        self,
        collector: CollectorSpec,
        algorithm: Algorithm,
        parameters: SharedArrays,
        learners: int,
        episodes_started: Sequence[int],
        briefing: Briefing,
        context: WorkerContext,
    ) -> None:
        """Of all the workers, only the first `learners` train rows."""
        keep_freed_memory()
        spec, (worker, workers, _) = algorithm.spec, context
        self._buffer = algorithm.buffer
        self._weights = torch.from_numpy(parameters["weights"])[:: spec.rows.shards]
        self._context = context
        self._seed = spec.seed
        self._waited = 0.0
        self._envs = envs = share(self._buffer.envs, workers, worker)
        self._allowance = _SECONDS_FOR_AN_AGENT_STEP * spec.steps_per_update / workers
        with self._seeded("build collector"):
            self._collector = (
                Collector(collector, envs, episodes_started, briefing) if envs else None
            )
        self._learner = None
        if worker < learners:
            rows = share(len(spec.rows), min(workers, learners), worker)
            optimiser = StackedOptimiser(
                spec.network,
                parameters,
                spec.rows,
                rows,
                self._barrier,
                spec.device,
                algorithm.uses_muon,
            )
            with self._seeded("build learner"):
                self._learner = algorithm.learner(optimiser, rows)

    def collect(self, briefing: Briefing) -> Collected | None:
        if self._collector is None:
            return None
        with self._seeded("collect", briefing.update), expecting_beats(self._allowance):
            return self._collector.collect(self._buffer, self._weights, briefing)

    def learn(self, tiles: Tiles, update: UpdateSpec, renumbering: Renumbering) -> Learned | None:
        start, self._waited = time.perf_counter(), 0.0
        if self._envs and self._context.worker:  # The first collector's ids are the common ones.
            for key, by_collector in renumbering.items():
                ids = self._buffer[key][:, :, self._envs.start : self._envs.stop]
                ids[:] = by_collector[self._context.worker].take(ids)
        if self._learner is None:
            return None
        self._barrier()
        seeded_generators = self._seeded("learn", update.update)
        with seeded_generators, torch.enable_grad(), expecting_beats(self._allowance):
            statistics = self._learner.learn(tiles, update)
        return Learned(statistics, {"learning": time.perf_counter() - start - self._waited})

    def close(self) -> None:
        if self._collector:
            self._collector.close()

    def _seeded(self, stage: str, update: int = 0) -> AbstractContextManager[None]:
        """Makes plug-ins' global random draws repeat, for one seed and one number of workers."""
        return seeded(derive_seed(self._seed, "global", stage, update, self._context.worker))

    def _barrier(self) -> None:
        start = time.perf_counter()
        with paused():
            self._context.barrier()
        self._waited += time.perf_counter() - start
