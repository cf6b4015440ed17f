"""One worker's share of an update: some environments to play, then some rows to train."""

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from substrates_rl.agents.behaviour import SAMPLING, Behaviour
from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.rollout.allocator import keep_freed_memory
from substrates_rl.rollout.cores import share
from substrates_rl.rollout.pulse import expecting_beats, resting
from substrates_rl.rollout.worker import Place
from substrates_rl.training.collector import Collected, Collector
from substrates_rl.training.job import Job
from substrates_rl.training.regime import MakeLearner, Renumbering, Tiles

_SECONDS_FOR_AN_AGENT_STEP = 0.001  # A gradient step on a large rollout goes long without a beat.


class Learned(NamedTuple):
    statistics: dict[str, np.ndarray]  # Each [row], for this worker's rows.
    seconds: dict[str, float]


class TrainingWorker:
    def __init__(
        self,
        job: Job,
        buffer: RolloutBuffer,
        parameters: SharedArrays,
        make_learner: MakeLearner,
        episodes_started: Sequence[int],
        place: Place,
    ) -> None:
        config = job.config
        keep_freed_memory()
        self._buffer = buffer
        self._weights = torch.from_numpy(parameters["weights"])[:: job.rows.shards]
        self._place = place
        self._waited = 0.0
        self._envs = envs = share(config.rollout.envs, place.workers, place.worker)
        self._allowance = _SECONDS_FOR_AN_AGENT_STEP * job.steps_per_update / place.workers
        self._collector = Collector(job, envs, episodes_started) if envs else None
        self._learner = None
        if place.worker < job.learners:
            rows = share(len(job.rows), min(place.workers, job.learners), place.worker)
            optimiser = StackedAdam(
                job.network,
                parameters,
                job.rows.groups,
                rows,
                self._barrier,
                config.device,
                muon=config.ppo.optimiser == "muon",
            )
            self._learner = make_learner(optimiser, rows)

    def collect(self, update: int, behaviour: Behaviour = SAMPLING) -> Collected | None:
        if self._collector is None:
            return None
        with expecting_beats(self._allowance):
            return self._collector.collect(self._buffer, self._weights, update, behaviour)

    def learn(self, tiles: Tiles, lesson: Any, renumbering: Renumbering) -> Learned | None:
        start, self._waited = time.perf_counter(), 0.0
        if self._envs and self._place.worker:  # The first collector's ids are the common ones.
            for key, by_collector in renumbering.items():
                own = self._buffer[key][:, :, self._envs.start : self._envs.stop]
                own[:] = by_collector[self._place.worker].take(own)
        if self._learner is None:
            return None
        self._barrier()
        with torch.enable_grad(), expecting_beats(self._allowance):
            statistics = self._learner(tiles, lesson)
        return Learned(statistics, {"learning": time.perf_counter() - start - self._waited})

    def _barrier(self) -> None:
        start = time.perf_counter()
        with resting():
            self._place.barrier()
        self._waited += time.perf_counter() - start
