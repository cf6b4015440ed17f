"""Soft actor-critic for discrete actions, with a tuned temperature."""

import dataclasses
import math

from torch import Tensor

from substrates_rl.algorithms.base import Loss, LossContext
from substrates_rl.algorithms.off_policy.rule import (
    ACTOR_WEIGHTS,
    Bootstrap,
    Estimates,
    OffPolicyRule,
    ReplayBatch,
)
from substrates_rl.config.sections import SACSettings
from substrates_rl.networks.functional import entropy_of

_FIRST_ENTROPY = 0.98  # The initial target entropy, as a fraction of the uniform policy's.


@dataclasses.dataclass(frozen=True)
class SAC(OffPolicyRule):
    settings: SACSettings

    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        log_probs = online.logits.log_softmax(-1)
        entropy = self._log_temperature(online).exp() * entropy_of(log_probs)
        return Bootstrap(log_probs.exp(), target.q.amin(0), entropy)

    def actor_loss(self, online: Estimates, batch: ReplayBatch, context: LossContext) -> Loss:
        """Computes the policy's and the temperature's loss for each step.

        loss = -soft · log(policy) + log(temperature) (H(soft) - target entropy)

        soft = softmax(min Q / temperature) is the policy that SAC improves towards. The reverse KL
        divergence has the same optimum, but no gradient once the actor has saturated. The
        temperature is tuned on `soft`, because tuning it on the lagging actor makes it oscillate.
        """
        log_probs, log_temperature = online.logits.log_softmax(-1), self._log_temperature(online)
        q, temperature = online.q.detach().amin(0), log_temperature.detach().exp()
        soft = (q / temperature[..., None]).log_softmax(-1)
        policy = -(soft.exp() * log_probs).sum(-1)
        share = self.exploration(_FIRST_ENTROPY, self.settings.target_entropy, context.agent_steps)
        tuning = log_temperature * (entropy_of(soft) - share * math.log(q.shape[-1]))
        terms = {
            "policy_loss": policy,
            "entropy": entropy_of(log_probs),
            "temperature": temperature,
        }
        return Loss(policy + tuning, terms)

    def own_rates(self, gradient_step: int) -> dict[str, float]:
        names = (*ACTOR_WEIGHTS, "critics.temperature")
        return dict.fromkeys(names, self.settings.actor_learning_rate)

    def _log_temperature(self, online: Estimates) -> Tensor:
        assert online.temperature is not None
        return math.log(self.settings.initial_temperature) + online.temperature
