"""PPO's loss (Schulman et al., 2017), which a user's algorithm can replace."""

from typing import NamedTuple

import torch
from torch import Tensor

from substrates_rl.algorithms.base import LearningRule, Loss, LossContext
from substrates_rl.config.sections import ScheduledPPOSettings
from substrates_rl.networks.functional import entropy_of, taken
from substrates_rl.networks.network import Outputs


class PPOBatch(NamedTuple):
    """A minibatch of sequences. Every field is [agent, time, sequence].

    Attributes:
        action: The action that was taken.
        log_prob: Its log-probability at that time.
        advantage: Its advantage, standardised within each agent's minibatch.
        target: The critic's target.
        weight: 0 where the agent did not play. Its mean over an agent's minibatch is 1.
        value: The critic's value when the action was taken.
    """

    action: Tensor
    log_prob: Tensor
    advantage: Tensor
    target: Tensor
    weight: Tensor
    value: Tensor


class PPO(LearningRule):
    """PPO's loss, and the base class for on-policy algorithms that bring their own.

    An algorithm is built as `PPO(settings, **options)` in every worker, and must keep no state.

    Args:
        settings: The config's `ppo` table. It is kept as `self.settings`.
    """

    def __init__(self, settings: ScheduledPPOSettings) -> None:
        self.settings = settings

    def loss(self, outputs: Outputs, batch: PPOBatch, context: LossContext) -> Loss:
        """Computes the clipped objective for each step.

        loss = -min(ratio A, clip(ratio) A) + value_cost (V - target)² / 2 - entropy_cost H

        Args:
            outputs: The networks' `logits` [agent, time, sequence, action], `value` [agent, time,
                sequence] and core's `features`, with gradients.
            batch: The steps that they were computed for.
            context: The progress of training.

        Returns:
            The loss of each step, and statistics whose means are logged. An agent's loss must not
            depend on another's steps.
        """
        settings = self.settings.after(context.agent_steps, context.seconds)
        log_probs = outputs.logits.log_softmax(-1)
        log_ratio = taken(log_probs, batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy = -torch.minimum(ratio * batch.advantage, clipped * batch.advantage)
        value = 0.5 * (outputs.value - batch.target).square()
        entropy = entropy_of(log_probs)
        total = policy + settings.value_cost * value - settings.entropy_cost * entropy
        with torch.no_grad():
            statistics = {
                "policy_loss": policy,
                "value_loss": value,
                "entropy": entropy,
                "approx_kl": ratio - 1 - log_ratio,
                "clip_fraction": (ratio != clipped).float(),
            }
        return Loss(total, statistics)
