"""PPO with a KL penalty in place of its clipping (Schulman et al., 2017, section 4).

substrates-rl train coins --algorithm examples/my_algorithm.py:PenalisedPPO \\
    --algorithm-options penalty=3
"""

from typing import Any

import substrates_rl as srl


class PenalisedPPO(srl.PPO):
    def __init__(self, settings: Any, penalty: float = 1.0) -> None:
        super().__init__(settings)
        self.penalty = penalty

    def loss(self, outputs: srl.Outputs, batch: srl.PPOBatch, context: srl.LossContext) -> srl.Loss:
        settings = self.settings.after(context.agent_steps, context.seconds)
        log_probs = outputs.logits.log_softmax(-1)
        log_ratio = log_probs.gather(-1, batch.action[..., None])[..., 0] - batch.log_prob
        kl = log_ratio.exp() - 1 - log_ratio
        policy = self.penalty * kl - log_ratio.exp() * batch.advantage
        value = 0.5 * (outputs.value - batch.target).square()
        entropy = -(log_probs.exp() * log_probs).sum(-1)
        total = policy + settings.value_cost * value - settings.entropy_cost * entropy
        return srl.Loss(total, {"value_loss": value, "approx_kl": kl})
