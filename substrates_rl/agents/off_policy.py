"""What an algorithm that learns from a replay must say, and the loss that they all share."""

from collections.abc import Mapping
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from substrates_rl.agents import multistep
from substrates_rl.agents.behaviour import SAMPLING, Behaviour
from substrates_rl.agents.per_action import taken
from substrates_rl.agents.settings import ReplaySettings

ACTOR_WEIGHTS = ("policy.weight", "policy.bias")


class Estimates(NamedTuple):
    """What a network makes of observations."""

    q: Tensor  # [critic, agent, time, sequence, action]
    logits: Tensor  # [agent, time, sequence, action]. An actor's gradient stops at the core.
    temperature: Tensor | None = None  # The critics' weight of that name, [agent, 1, 1].

    def at(self, times: slice) -> "Estimates":
        return self._replace(q=self.q[:, :, times], logits=self.logits[:, times])


class Bootstrap(NamedTuple):
    """What targets are made of."""

    policy: Tensor  # The target policy's probabilities, [agent, time, sequence, action].
    q: Tensor  # Of the same shape.
    entropy: Tensor | None = None  # Times the temperature, [agent, time, sequence].


class Moment(NamedTuple):
    """What an actor's loss may depend on, beside the network."""

    exploration: float  # Falls from 1 to 0 over `exploration_steps`.
    weight: Tensor  # [agent, time, sequence], with mean 1; 0 for steps that are not usable.
    gumbel: Tensor  # Noise, [agent, time, sequence, action].


class OffPolicyAlgorithm:
    has_actor: ClassVar[bool] = True  # If so, it has twin critics too. If not, the logits are A.

    def behaviour(self, exploration: float) -> Behaviour:
        """How it acts in training, after the warm-up."""
        return SAMPLING

    @property
    def play(self) -> Behaviour:
        """How a saved agent acts."""
        return SAMPLING

    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        raise NotImplementedError

    def actor_loss(self, online: Estimates, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss and its statistics, each [agent, time, sequence]."""
        return torch.zeros_like(moment.weight), {}

    def own_rates(self, gradient_step: int) -> dict[str, float]:
        """The weights that have a learning rate of their own in this step."""
        return {}


def targets(
    bootstrap: Bootstrap, steps: Mapping[str, Tensor], gamma: float, settings: ReplaySettings
) -> Tensor:
    """[agent, time, sequence]. All but steps["goes_on"] have one more time, to bootstrap from."""
    reward, discount = steps["reward"][:, :-1], gamma * ~steps["terminal"][:, :-1]
    value, goes_on = (bootstrap.policy * bootstrap.q).sum(-1)[:, 1:], steps["goes_on"]
    entropy = torch.zeros_like(value) if bootstrap.entropy is None else bootstrap.entropy[:, 1:]
    if settings.estimator == "n_step":
        return multistep.soft_n_step_return(
            reward, discount, value, goes_on, settings.n_steps, entropy
        )
    q, probability = (taken(x, steps["action"])[:, 1:] for x in (bootstrap.q, bootstrap.policy))
    ratio = probability / steps["log_prob"][:, 1:].exp()
    reward = multistep.with_entropy(reward, discount, entropy)
    return multistep.retrace(reward, discount, value, goes_on, q, ratio, settings.retrace_lambda)


def off_policy_loss(
    algorithm: OffPolicyAlgorithm, online: Estimates, action: Tensor, target: Tensor, moment: Moment
) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
    """Each agent's loss [agent], the errors [agent, time, sequence], and statistics [agent].

    loss = Σ over critics (Q(action) - target)² / 2 + the actor's loss
    """

    def mean(term: Tensor) -> Tensor:
        return (term * moment.weight).flatten(1).mean(1)

    q = taken(online.q, action)
    critic = 0.5 * (q - target).square().sum(0)
    actor, terms = algorithm.actor_loss(online, moment)
    with torch.no_grad():
        terms = {"value_loss": critic / len(q), "mean_value": q[0], **terms}
        statistics = {name: mean(term) for name, term in terms.items()}
        statistics["largest_value"] = (q[0].abs() * (moment.weight > 0)).flatten(1).amax(1)
        errors = (q - target).abs().mean(0)
    return mean(critic + actor), errors, statistics


def scheduled(start: float, end: float, exploration: float) -> float:
    return end + exploration * (start - end)
