"""TD3 for discrete actions: twin critics, a delayed actor, and a Gumbel-softmax."""

import dataclasses

from torch import Tensor

from substrates_rl.agents.behaviour import Behaviour
from substrates_rl.agents.off_policy import (
    ACTOR_WEIGHTS,
    Bootstrap,
    Estimates,
    Moment,
    OffPolicyAlgorithm,
    scheduled,
)
from substrates_rl.agents.per_action import entropy_of
from substrates_rl.agents.settings import TD3Settings


@dataclasses.dataclass(frozen=True)
class TD3(OffPolicyAlgorithm):
    settings: TD3Settings

    def behaviour(self, exploration: float) -> Behaviour:
        """The largest of the logits plus Gumbel noise is a draw from their softmax."""
        return Behaviour(epsilon=scheduled(1, self.settings.final_epsilon, exploration))

    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        """Target smoothing, with the mean over the Gumbel noise taken exactly."""
        return Bootstrap(target.logits.softmax(-1), target.q.amin(0))

    def actor_loss(self, online: Estimates, moment: Moment) -> tuple[Tensor, dict[str, Tensor]]:
        """-softmax((logits + noise) / gumbel_temperature) · Q₁ / spread + logit_cost mean(logits²)

        The spread is of Q₁ between actions, over the agent's batch, so that one `logit_cost` suits
        all rewards. Without that cost the softmax saturates, and no gradient is left.
        """
        settings, q = self.settings, online.q[0].detach()
        advantages = q - q.mean(-1, keepdim=True)
        spread = (advantages.square().mean(-1) * moment.weight).flatten(1).mean(1).sqrt()
        action = ((online.logits + moment.gumbel) / settings.gumbel_temperature).softmax(-1)
        policy = -(action * advantages).sum(-1) / (spread[:, None, None] + 1e-8)
        loss = policy + settings.logit_cost * online.logits.square().mean(-1)
        return loss, {"policy_loss": policy, "entropy": entropy_of(online.logits.log_softmax(-1))}

    def own_rates(self, gradient_step: int) -> dict[str, float]:
        is_due = gradient_step % self.settings.policy_delay == 0
        return dict.fromkeys(ACTOR_WEIGHTS, self.settings.actor_learning_rate * is_due)
