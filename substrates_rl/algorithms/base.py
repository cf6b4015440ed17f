"""The interfaces between a learning rule, its update loop and the trainer.

A `LearningRule` is the mathematics: pure functions from experience to targets, and from network
outputs to a loss. An `Algorithm` applies a rule to a run, and holds the state between updates.
"""

import abc
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from encoders.stacked import Weights
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.algorithms.reward_scale import RewardScale
from substrates_rl.buffers.replay import Replay, ReplayShape
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.networks.behaviour import SAMPLING, Behaviour
from substrates_rl.networks.network import Network, Outputs
from substrates_rl.networks.rows import Rows

Tiles = Mapping[str, np.ndarray]  # For each grid observation, the tiles that its ids index.
Statistics = dict[str, np.ndarray]  # Each [row].


class LossContext(NamedTuple):
    """Training progress, for a loss that follows a schedule.

    Attributes:
        agent_steps: The agent steps before the newest rollout.
        gradient_step: Counted from 1, over the whole run.
        seconds: The seconds of training before the newest rollout.
    """

    agent_steps: int
    gradient_step: int
    seconds: float = 0.0


class Loss(NamedTuple):
    """The result of an algorithm's `loss`.

    Attributes:
        total: The loss of each step, [agent, time, sequence].
        statistics: Tensors of that shape, whose means go into the metrics under their names.
    """

    total: Tensor
    statistics: dict[str, Tensor]


class UpdateSpec(NamedTuple):
    """Describes the gradient steps that the workers take in one update."""

    update: int  # Counted from 0.
    agent_steps: int  # Before the newest rollout.
    gradient_steps: range  # Counted from 1, over the whole run.
    reward_spreads: np.ndarray | None = None  # [agent]: divisors for rewards drawn from a replay.
    seconds: float = 0.0  # Of training, before the newest rollout.


# A feature's part in PPO's update. From the weights, the network's outputs and a minibatch's
# fields, it gives the outputs, with any change to their values, and losses to add, by name.
ExtraLoss = Callable[[Weights, Outputs, Mapping[str, Tensor]], tuple[Outputs, dict[str, Tensor]]]


class LearnerSpec(NamedTuple):
    """The properties of a run that an algorithm needs."""

    network: Network
    rows: Rows
    seed: int
    device: str
    steps_per_update: int  # In agent steps.
    gradient_steps_per_update: int
    replay: ReplayShape | None = None
    has_partners: bool = False  # Some agents' seats are handed to players who do not learn.
    has_frozen_critics: bool = False  # Some of those have critics, as `has_critic` marks.
    losses: Sequence[ExtraLoss] = ()


class Learner(Protocol):
    """Trains some rows of the weights, in one worker."""

    def learn(self, tiles: Tiles, update: UpdateSpec) -> Statistics:
        """Takes the update's gradient steps, and returns the means of their statistics."""


class LearningRule:
    """The mathematics of an algorithm. It holds settings, and no state."""

    has_critics: ClassVar[bool] = False  # Whether the network needs twin action-value critics.

    @property
    def play(self) -> Behaviour:
        """How a saved agent chooses its actions."""
        return SAMPLING


class Algorithm(abc.ABC):
    """Applies a learning rule to one run.

    The trainer calls `behaviour`, `prepare` and `metrics` once in each update. Each worker calls
    `learner` once, on its own copy.
    """

    replay: Replay | None = None
    uses_muon = False

    def __init__(self, spec: LearnerSpec, buffer: RolloutBuffer, gamma: float) -> None:
        self.spec, self.buffer = spec, buffer
        self.reward_scale = RewardScale(gamma, spec.rows.agent_groups, buffer.envs)

    def behaviour(self, agent_steps: int) -> Behaviour:
        """Returns how agents act in the rollout that follows `agent_steps`."""
        return SAMPLING

    @abc.abstractmethod
    def prepare(self, update: int, agent_steps: int) -> UpdateSpec | None:
        """Processes the rollout in `buffer`. Returns None if there is nothing to learn yet."""

    @abc.abstractmethod
    def learner(self, optimiser: StackedOptimiser, rows: range) -> Learner:
        """Builds the learner for one worker's rows."""

    @abc.abstractmethod
    def metrics(self, statistics: Statistics) -> dict[str, Any]:
        """Returns the algorithm's part of a line of metrics, from all rows' statistics."""

    def state(self) -> dict[str, Any]:
        """Returns what a checkpoint must keep, as plain data."""
        return {"return_sums": self.reward_scale.return_sums.tolist()}

    def restore(self, state: Mapping[str, Any]) -> None:
        self.reward_scale.return_sums[:] = state["return_sums"]


def weighted_mean(term: Tensor, weight: Tensor) -> Tensor:
    """Reduces [agent, time, sequence] to [agent]. Each agent's `weight` has mean 1, or is all 0."""
    return (term * weight).flatten(1).mean(1)


def mean_statistics(
    history: Sequence[Mapping[str, Tensor]], had_steps: Sequence[Tensor]
) -> Statistics:
    """Averages each row's statistics over the gradient steps in which its agent had any steps.

    Args:
        history: For each gradient step, statistics [row].
        had_steps: For each gradient step, flags [row], on the CPU.
    """
    counted = torch.stack(list(had_steps), 1).float()
    share = counted.mean(1).clamp(min=1e-8)
    values = torch.stack([torch.stack([step[name] for step in history], 1) for name in history[0]])
    return dict(zip(history[0], ((values.cpu() * counted).mean(2) / share).numpy(), strict=True))
