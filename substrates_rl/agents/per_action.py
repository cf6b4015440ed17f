"""Reductions over a last axis of actions."""

from torch import Tensor


def taken(values: Tensor, action: Tensor) -> Tensor:
    """[..., action] -> [...], at the actions that were taken."""
    return values.gather(-1, action[..., None].expand(*values.shape[:-1], 1))[..., 0]


def entropy_of(log_probs: Tensor) -> Tensor:
    return -(log_probs.exp() * log_probs).sum(-1)
