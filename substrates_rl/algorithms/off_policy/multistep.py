"""Multi-step targets for action values, as pure functions of tensors [agent, time, sequence].

For the step at time t:

    reward[t]    the reward for its action
    discount[t]  gamma, or 0 if the action terminated the episode
    value[t]     E[Q] of the next observation, under the target policy
    goes_on[t]   whether step t + 1 continues this trajectory

`goes_on` is false at an episode's end and at the replay's write cursor, and is treated as false at
the last time step. There a return bootstraps from `value`, discounted by the steps actually taken.
"""

import torch
from torch import Tensor


def n_step_return(
    reward: Tensor, discount: Tensor, value: Tensor, goes_on: Tensor, n: int
) -> Tensor:
    """Computes n-step returns.

    G¹[t] = r[t] + discount[t] value[t]
    Gⁿ[t] = r[t] + discount[t] Gⁿ⁻¹[t+1] if goes_on[t], else G¹[t]

    Args:
        reward: [agent, time, sequence].
        discount: Gamma, or 0 at a termination, [agent, time, sequence].
        value: The next observation's value, [agent, time, sequence].
        goes_on: Whether the next step continues the trajectory, bool [agent, time, sequence].
        n: The maximum number of rewards in a return.

    Returns:
        The returns, [agent, time, sequence].
    """
    returns = reward + discount * value
    for _ in range(min(n, reward.shape[1]) - 1):
        ahead = torch.where(goes_on[:, :-1], returns[:, 1:], value[:, :-1])
        returns = reward + discount * torch.cat([ahead, value[:, -1:]], 1)
    return returns


def soft_n_step_return(
    reward: Tensor, discount: Tensor, value: Tensor, goes_on: Tensor, n: int, entropy: Tensor
) -> Tensor:
    """Computes n-step returns with an entropy bonus for each intermediate and final observation.

    Args:
        reward: [agent, time, sequence].
        discount: Gamma, or 0 at a termination, [agent, time, sequence].
        value: The next observation's value without its entropy bonus, [agent, time, sequence].
        goes_on: Whether the next step continues the trajectory, bool [agent, time, sequence].
        n: The maximum number of rewards in a return.
        entropy: The temperature times the policy's entropy at the next observation,
            [agent, time, sequence].

    Returns:
        The soft returns, [agent, time, sequence].
    """
    return n_step_return(with_entropy(reward, discount, entropy), discount, value, goes_on, n)


def with_entropy(reward: Tensor, discount: Tensor, entropy: Tensor) -> Tensor:
    """Adds the discounted entropy bonus to rewards, so that returns computed from them are soft.

    Args:
        reward: [agent, time, sequence].
        discount: Gamma, or 0 at a termination, [agent, time, sequence].
        entropy: The temperature times the policy's entropy at the next observation,
            [agent, time, sequence].

    Returns:
        reward + discount × entropy, [agent, time, sequence].
    """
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
    """Computes Retrace targets (Munos et al., 2016).

    G[t] = r[t] + discount[t] (value[t] + lam min(1, ratio[t]) (G[t+1] - q[t]))

    The term with G[t+1] is dropped where `goes_on` is false, and at the last time step.

    Args:
        reward: [agent, time, sequence].
        discount: Gamma, or 0 at a termination, [agent, time, sequence].
        value: The next observation's value, [agent, time, sequence].
        goes_on: Whether the next step continues the trajectory, bool [agent, time, sequence].
        q: The value of the action taken at t + 1, [agent, time, sequence].
        ratio: That action's probability under the target policy, divided by its probability under
            the behaviour policy, [agent, time, sequence].
        lam: The trace decay, from 0 to 1. 0 gives one-step targets.

    Returns:
        The targets, [agent, time, sequence].
    """
    returns = reward + discount * value
    trace = torch.where(goes_on, discount * lam * ratio.clamp(max=1), 0)
    for time in reversed(range(reward.shape[1] - 1)):
        returns[:, time] += trace[:, time] * (returns[:, time + 1] - q[:, time])
    return returns
