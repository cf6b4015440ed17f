"""One worker's share of an update: some environments to play, then some agents to train."""

import time
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.agents.ppo import PPOLearner
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.rollout.cores import share
from substrates_rl.rollout.worker import Place
from substrates_rl.training.collector import Collected, Collector
from substrates_rl.training.job import Job

# For each grid observation: a collector's environments, and the common id of each of its tiles.
Renumbering = Mapping[str, Sequence[tuple[range, np.ndarray]]]


class Learned(NamedTuple):
    statistics: dict[str, np.ndarray]  # Each [agent], for this worker's agents.
    seconds: dict[str, float]


class TrainingWorker:
    def __init__(
        self,
        job: Job,
        buffer: RolloutBuffer,
        parameters: SharedArrays,
        episodes_started: Sequence[int],
        place: Place,
    ) -> None:
        config = job.config
        self._buffer = buffer
        self._weights = torch.from_numpy(parameters["weights"])
        self._place = place
        self._waited = 0.0
        envs = share(config.rollout.envs, place.workers, place.worker)
        self._collector = Collector(job, envs, episodes_started) if envs else None
        # A GPU does best with every agent in one stack.
        learners = place.workers if config.device == "cpu" else 1
        self._agents = share(len(job.roles), learners, place.worker)
        self._learner = None
        if self._agents and place.worker < learners:
            optimiser = StackedAdam(
                job.network, parameters, job.groups, self._agents, self._barrier, config.device
            )
            self._learner = PPOLearner(
                config.ppo, job.network, optimiser, self._agents, config.seed, config.device
            )

    def collect(self, update: int) -> Collected | None:
        if self._collector is None:
            return None
        return self._collector.collect(self._buffer, self._weights, update)

    def learn(
        self, update: int, tiles: Mapping[str, np.ndarray], renumbering: Renumbering
    ) -> Learned | None:
        if self._learner is None:
            return None
        start, self._waited = time.perf_counter(), 0.0
        for key, parts in renumbering.items():
            for envs, common_ids in parts:
                ids = self._buffer[key][self._agents.start : self._agents.stop]
                own = ids[:, :, envs.start : envs.stop]
                own[:] = common_ids.take(own)
        with torch.enable_grad():
            statistics = self._learner.learn(self._buffer, tiles, update)
        return Learned(statistics, {"learning": time.perf_counter() - start - self._waited})

    def _barrier(self) -> None:
        start = time.perf_counter()
        self._place.barrier()
        self._waited += time.perf_counter() - start
