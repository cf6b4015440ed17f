"""Targets for action values, as pure functions of tensors that are all [agent, time, sequence].

For the step at time t:

    reward[t]    what its action earned
    discount[t]  gamma, or 0 if the action terminated the episode
    value[t]     E[Q] under the target policy, of the observation that followed
    goes_on[t]   whether step t + 1 continues this trajectory

`goes_on` is false at an episode's end and at the replay's write cursor, and is taken as false at
the last time. There a return bootstraps from `value`, discounted by the steps really taken.
"""

import torch
from torch import Tensor


def n_step_return(
    reward: Tensor, discount: Tensor, value: Tensor, goes_on: Tensor, n: int
) -> Tensor:
    """G¹[t] = r[t] + discount[t] value[t]; Gⁿ[t] = r[t] + discount[t] Gⁿ⁻¹[t+1] if goes_on."""
    returns = reward + discount * value
    for _ in range(min(n, reward.shape[1]) - 1):
        ahead = torch.where(goes_on[:, :-1], returns[:, 1:], value[:, :-1])
        returns = reward + discount * torch.cat([ahead, value[:, -1:]], 1)
    return returns


def soft_n_step_return(
    reward: Tensor, discount: Tensor, value: Tensor, goes_on: Tensor, n: int, entropy: Tensor
) -> Tensor:
    """As `n_step_return`, with the entropy of every intermediate observation, and of the last.

    entropy[t] is the temperature times the policy's entropy at the observation after step t.
    """
    return n_step_return(with_entropy(reward, discount, entropy), discount, value, goes_on, n)


def with_entropy(reward: Tensor, discount: Tensor, entropy: Tensor) -> Tensor:
    """Rewards that make any of these returns soft."""
    return reward + discount * entropy


def retrace(
    reward: Tensor,
    discount: Tensor,
    value: Tensor,
    goes_on: Tensor,
    q: Tensor,
    ratio: Tensor,
    lam: float,
) -> Tensor:
    """G[t] = r[t] + discount[t] (value[t] + lam min(1, ratio[t]) (G[t+1] - q[t])).

    q[t] and ratio[t] are of the action taken at t + 1: its value, and its probability under the
    target policy over that under the behaviour. After Munos et al. (2016).
    """
    returns = reward + discount * value
    trace = torch.where(goes_on, discount * lam * ratio.clamp(max=1), 0)
    for time in reversed(range(reward.shape[1] - 1)):
        returns[:, time] += trace[:, time] * (returns[:, time + 1] - q[:, time])
    return returns
