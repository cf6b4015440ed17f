"""The one protocol by which rewards, leagues, teachers and heads take part in a rollout."""

import collections
import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.config.schedule import Progress
from substrates_rl.networks.actor import Actor, Decision, Memory
from substrates_rl.networks.behaviour import SAMPLING, Behaviour
from substrates_rl.rollout.environments import Environments, FinishedEpisode
from substrates_rl.specs import ArraySpec


class Briefing(NamedTuple):
    """What the trainer tells the workers before a rollout."""

    update: int = 0
    progress: Progress = Progress()
    behaviour: Behaviour = SAMPLING
    news: Mapping[str, Any] = {}  # For the hooks that have a part in the trainer, by their name.


class WorkerRollout:
    """One worker's share of a rollout, while it is collected.

    Attributes:
        envs: Its columns of `buffer`.
        weights: A row for each agent, which does not change during the rollout.
        actor: Chooses the actions. A hook may replace it as the rollout begins.
        conditioning: Is given to the actor, [agent, env, ...], unless it is None.
        paid: What each reward term has paid, [agent, env], in the steps that are learned from.
        reports: What hooks send back to the trainer, by their name.
    """

    def __init__(
        self,
        briefing: Briefing,
        buffer: RolloutBuffer,
        envs: slice,
        weights: torch.Tensor,
        actor: Actor,
    ) -> None:
        self.briefing, self.buffer, self.envs = briefing, buffer, envs
        self.weights, self.actor = weights, actor
        self.conditioning: np.ndarray | None = None
        self.paid: dict[str, Any] = collections.defaultdict(float)
        self.reports: dict[str, Any] = {}


@dataclasses.dataclass(slots=True)
class Step:
    """One step of all of a worker's environments. Arrays are [agent, env, ...].

    Attributes:
        memory: The agents' memory before it.
        decision: What their networks chose.
        actions: Those that will be taken.
        fields: What the buffer will store.
        rewards: After the step, the training rewards so far.
        shaping: The part of them that only helps exploration.
    """

    memory: Memory
    decision: Decision
    actions: np.ndarray
    fields: dict[str, Any]
    rewards: Any = None
    shaping: Any = 0.0


class Hook:
    """A feature's part in collecting. Hooks are called in their order, and define what they need.

    One is built for each worker, with its environments, which have begun their first episodes.
    """

    def __init__(self, environments: Environments, briefing: Briefing) -> None:
        self.environments, self.briefing = environments, briefing

    def begin_episodes(self, envs: list[int]) -> None:
        """These environments have new episodes. Seats may be handed over to other players now."""

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        self.rollout, self.briefing = rollout, rollout.briefing

    def before_step(self, step: Step) -> None:
        """May change the actions, and add fields."""

    def after_step(self, step: Step) -> None:
        """May change the rewards by `pay`, and add fields. Ended episodes still show their end."""

    def bootstrap(self, decision: Decision) -> Decision:
        """May change the values of the observations that follow an episode's or a rollout's end."""
        return decision

    def end_episodes(self, finished: Mapping[int, FinishedEpisode]) -> None:
        """Gets the results of the episodes that have ended, by environment."""

    def end_rollout(self) -> None:
        """May rewrite its part of the buffer, and add a report."""

    def pay(self, term: str, step: Step, rewards: np.ndarray) -> None:
        """Replaces the step's training rewards, and books the difference under `term`."""
        self.rollout.paid[term] += (rewards - step.rewards) * self.environments.playing
        step.rewards = rewards


class HookSpec(Protocol):
    """Describes a hook, and can be sent to a worker."""

    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        """What it adds to each step in the buffer."""

    def build(self, environments: Environments, briefing: Briefing) -> Hook: ...
