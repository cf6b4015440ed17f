"""TD3 for discrete actions: twin critics, a delayed actor, and a Gumbel-softmax."""

import dataclasses

from substrates_rl.algorithms.base import Loss, LossContext, weighted_mean
from substrates_rl.algorithms.off_policy.rule import (
    ACTOR_WEIGHTS,
    Bootstrap,
    Estimates,
    OffPolicyRule,
    ReplayBatch,
)
from substrates_rl.config.sections import TD3Settings
from substrates_rl.networks.behaviour import Behaviour
from substrates_rl.networks.functional import entropy_of


@dataclasses.dataclass(frozen=True)
class TD3(OffPolicyRule):
    settings: TD3Settings

    def behaviour(self, agent_steps: int) -> Behaviour:
        """Samples from the softmax, with epsilon exploration.

        Sampling is equivalent to taking the argmax of the logits plus Gumbel noise.
        """
        return Behaviour(epsilon=self.exploration(1, self.settings.final_epsilon, agent_steps))

    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        """Applies target policy smoothing, with the exact expectation over the Gumbel noise."""
        return Bootstrap(target.logits.softmax(-1), target.q.amin(0))

    def actor_loss(self, online: Estimates, batch: ReplayBatch, context: LossContext) -> Loss:
        """Computes the actor's loss for each step, through a Gumbel-softmax.

        loss = -action · Q₁ / spread + logit_cost mean(logits²)
        action = softmax((logits + noise) / gumbel_temperature)

        `spread` is the standard deviation of Q₁ across actions, over the agent's batch, so that one
        `logit_cost` suits all reward scales. Without that cost the softmax saturates, and the
        gradient vanishes.
        """
        settings, q = self.settings, online.q[0].detach()
        advantages = q - q.mean(-1, keepdim=True)
        spread = weighted_mean(advantages.square().mean(-1), batch.weight).sqrt()
        action = ((online.logits + batch.gumbel) / settings.gumbel_temperature).softmax(-1)
        policy = -(action * advantages).sum(-1) / (spread[:, None, None] + 1e-8)
        loss = policy + settings.logit_cost * online.logits.square().mean(-1)
        entropy = entropy_of(online.logits.log_softmax(-1))
        return Loss(loss, {"policy_loss": policy, "entropy": entropy})

    def own_rates(self, gradient_step: int) -> dict[str, float]:
        is_due = gradient_step % self.settings.policy_delay == 0
        return dict.fromkeys(ACTOR_WEIGHTS, self.settings.actor_learning_rate * is_due)
