"""What the one training loop leaves to on-policy and off-policy learning."""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from substrates_rl.adapters.batch import tile_dictionaries
from substrates_rl.agents.behaviour import Behaviour
from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.agents.reward_scale import RewardScale
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.training.job import Job

Tiles = Mapping[str, np.ndarray]  # For each grid observation, what its ids stand for.
# For each grid observation and each collector: the common id of each of its tiles.
Renumbering = Mapping[str, Sequence[np.ndarray]]
Learn = Callable[[Tiles, Any], dict[str, np.ndarray]]  # From a lesson to statistics [row].
MakeLearner = Callable[[StackedAdam, range], Learn]


class Prepared(NamedTuple):
    lesson: Any  # For each worker's `Learn`; None if there is nothing to learn yet.
    renumbering: Renumbering  # What the workers must still apply to the rollout.


class Regime(abc.ABC):
    """It lives in the main process, and `make_learner` goes to the workers."""

    make_learner: MakeLearner
    scale: RewardScale
    shared_files: Sequence[int] = ()

    def __init__(self, job: Job, buffer: RolloutBuffer) -> None:
        self._job, self._buffer = job, buffer
        self._dictionaries = tile_dictionaries(job.adapter) if job.config.network.fast_path else {}

    @property
    def tiles(self) -> dict[str, np.ndarray]:
        return {key: dictionary.tiles for key, dictionary in self._dictionaries.items()}

    @abc.abstractmethod
    def behaviour(self, agent_steps: int) -> Behaviour:
        """For the rollout that follows so many steps."""

    @abc.abstractmethod
    def prepare(self, update: int, agent_steps: int, collected: Sequence[Tiles]) -> Prepared:
        """Takes in that rollout. Each collector numbered its tiles as it met them."""

    @abc.abstractmethod
    def metrics(self, statistics: Mapping[str, np.ndarray]) -> dict[str, Any]: ...

    def state(self) -> dict[str, Any]:
        """Plain data, for a checkpoint."""
        return {"return_sums": self.scale.return_sums.tolist()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.scale.return_sums[:] = state["return_sums"]
