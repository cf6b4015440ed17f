"""Converts a network's logits to action probabilities: softmax or greedy, with epsilon."""

from typing import NamedTuple

import torch


class Behaviour(NamedTuple):
    greedy: bool = False  # Takes the largest logit instead of sampling from the softmax.
    epsilon: float = 0.0  # The share of uniformly random actions.

    def log_probs(self, logits: torch.Tensor) -> torch.Tensor:
        if self == SAMPLING:
            return logits.log_softmax(-1)
        policy = greedy_policy(logits) if self.greedy else logits.softmax(-1)
        mixed = (1 - self.epsilon) * policy + self.epsilon / logits.shape[-1]
        return mixed.clamp(min=1e-30).log()


SAMPLING, UNIFORM = Behaviour(), Behaviour(epsilon=1.0)


def greedy_policy(values: torch.Tensor) -> torch.Tensor:
    return torch.zeros_like(values).scatter(-1, values.argmax(-1, keepdim=True), 1)
