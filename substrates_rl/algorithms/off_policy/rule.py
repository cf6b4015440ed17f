"""The targets and the critic's loss that all off-policy learning rules share."""

import abc
import dataclasses
from typing import NamedTuple

import torch
from torch import Tensor

from substrates_rl.algorithms.base import LearningRule, Loss, LossContext
from substrates_rl.algorithms.off_policy import multistep
from substrates_rl.config.schedule import Progress, Schedule
from substrates_rl.config.sections import OffPolicySettings, ReplaySettings
from substrates_rl.networks.behaviour import SAMPLING, Behaviour
from substrates_rl.networks.functional import taken

ACTOR_WEIGHTS = ("policy.weight", "policy.bias")


class Estimates(NamedTuple):
    """A network's action values and policy."""

    q: Tensor  # [critic, agent, time, sequence, action]
    logits: Tensor  # [agent, time, sequence, action]. An actor's gradient stops at the core.
    temperature: Tensor | None = None  # The critics' weight of that name, [agent, 1, 1].

    def at(self, times: slice) -> "Estimates":
        return self._replace(q=self.q[:, :, times], logits=self.logits[:, times])


class Bootstrap(NamedTuple):
    """The policy and the action values that targets bootstrap from."""

    policy: Tensor  # The target policy's probabilities, [agent, time, sequence, action].
    q: Tensor  # Of the same shape.
    entropy: Tensor | None = None  # Times the temperature, [agent, time, sequence].


class Transitions(NamedTuple):
    """Sequences from a replay, [agent, time + 1, sequence]. The last time is only bootstrapped."""

    action: Tensor
    log_prob: Tensor  # The action's log-probability under the behaviour policy.
    reward: Tensor
    terminal: Tensor
    goes_on: Tensor  # [agent, time, sequence]: the next step continues this trajectory.


class ReplayBatch(NamedTuple):
    """The inputs of a loss, all [agent, time, sequence, ...]."""

    action: Tensor
    target: Tensor
    weight: Tensor  # 0 for steps that are not usable. Its mean for an agent is 1.
    gumbel: Tensor  # Noise, [..., action].


@dataclasses.dataclass(frozen=True)
class OffPolicyRule(LearningRule, abc.ABC):
    """Base class for off-policy rules.

    A subclass defines `bootstrap` and, if it has an actor, `actor_loss`.
    """

    settings: OffPolicySettings
    replay: ReplaySettings
    has_critics = True  # Without them, the policy head gives advantages, as in DQN.

    def behaviour(self, agent_steps: int) -> Behaviour:
        """Returns how agents act in training, after the warm-up."""
        return SAMPLING

    def exploration(self, start: float, end: float, agent_steps: int) -> float:
        """Anneals from `start` to `end` over the `exploration_steps` that follow the warm-up."""
        progress = Progress(agent_steps - self.replay.warmup_steps, share=1.0)
        return Schedule(start, end, self.settings.exploration_steps).at(progress)

    @abc.abstractmethod
    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        """Combines the online and the target network's estimates."""

    def targets(self, bootstrap: Bootstrap, steps: Transitions) -> Tensor:
        """Computes n-step or Retrace targets for the action values, [agent, time, sequence]."""
        reward, discount = steps.reward[:, :-1], self.settings.gamma * ~steps.terminal[:, :-1]
        value = (bootstrap.policy * bootstrap.q).sum(-1)[:, 1:]
        entropy = torch.zeros_like(value) if bootstrap.entropy is None else bootstrap.entropy[:, 1:]
        if self.replay.estimator == "n_step":
            return multistep.soft_n_step_return(
                reward, discount, value, steps.goes_on, self.replay.n_steps, entropy
            )
        q, probability = (taken(x, steps.action)[:, 1:] for x in (bootstrap.q, bootstrap.policy))
        ratio = probability / steps.log_prob[:, 1:].exp()
        reward = multistep.with_entropy(reward, discount, entropy)
        return multistep.retrace(
            reward, discount, value, steps.goes_on, q, ratio, self.replay.retrace_lambda
        )

    def loss(self, online: Estimates, batch: ReplayBatch, context: LossContext) -> Loss:
        """Computes, for each step, Σ over critics (Q(action) - target)² / 2 + the actor's loss."""
        q = taken(online.q, batch.action)
        critic = 0.5 * (q - batch.target).square().sum(0)
        actor = self.actor_loss(online, batch, context)
        statistics = {"value_loss": critic.detach() / len(q), "mean_value": q[0]}
        return Loss(critic + actor.total, statistics | actor.statistics)

    def actor_loss(self, online: Estimates, batch: ReplayBatch, context: LossContext) -> Loss:
        return Loss(torch.zeros_like(batch.weight), {})

    def own_rates(self, gradient_step: int) -> dict[str, float]:
        """Returns the weights that have their own learning rate in this step. 0 skips a weight."""
        return {}
