"""Losses and gradients of one step with two actions, against values worked out by hand."""

import math

import pytest
import torch

from substrates_rl.algorithms.base import LossContext
from substrates_rl.algorithms.off_policy.dqn import DQN
from substrates_rl.algorithms.off_policy.rule import Estimates, ReplayBatch, Transitions
from substrates_rl.algorithms.off_policy.sac import SAC
from substrates_rl.algorithms.off_policy.td3 import TD3
from substrates_rl.config.sections import DQNSettings, ReplaySettings, SACSettings, TD3Settings
from substrates_rl.networks.behaviour import Behaviour
from substrates_rl.networks.critics import duelling

LN3 = math.log(3)  # The logits (ln 3, 0) are the probabilities (3/4, 1/4).
H = -(0.75 * math.log(0.75) + 0.25 * math.log(0.25))


def estimates(q, logits):
    """q is [critic][time][action], and logits [time][action]."""
    q, logits = (
        torch.tensor(q).float()[:, None, :, None],
        torch.tensor(logits).float()[None, :, None],
    )
    return Estimates(*(x.requires_grad_() for x in (q, logits, torch.zeros(1, 1, 1))))


def learn(kind, settings, online, slow, gumbel=(0.0, 0.0)):
    """From action 1, which earned 1, at gamma 1/2. Gives the target and the loss."""
    rule, ones = kind(settings.replace(gamma=0.5), ReplaySettings()), torch.ones(1, 2, 1)
    steps = Transitions(ones.long(), 0 * ones, ones, terminal=ones < 0, goes_on=ones[:, :1] < 0)
    with torch.no_grad():
        target = rule.targets(rule.bootstrap(online, slow), steps)
    batch = ReplayBatch(ones[:, :1].long(), target, ones[:, :1], torch.tensor(gumbel))
    loss = rule.loss(online.at(slice(1)), batch, LossContext(10**9, 1)).total
    loss.backward()
    assert slow.q.grad is None
    return target.item(), loss.item()


def flat(tensor):
    return pytest.approx(tensor.flatten().tolist(), abs=1e-5)


def test_dqn_values_the_online_networks_choice_by_the_target_network():
    online, slow = (
        estimates([[[0, 5], [2, 1]]], [[0, 0]] * 2),
        estimates([[[0, 0], [4, 9]]], [[0, 0]] * 2),
    )
    assert learn(DQN, DQNSettings(), online, slow) == (1 + 4 / 2, (5 - 3) ** 2 / 2)
    assert flat(online.q.grad) == [0, 5 - 3, 0, 0]


def test_duelling_centres_the_advantages():
    assert duelling(torch.tensor(10.0), torch.tensor([1.0, 5.0])).tolist() == [8, 12]


def test_sac():
    online = estimates([[[1, 4], [0, 0]], [[2, 3], [0, 0]]], [[LN3, 0]] * 2)
    slow = estimates([[[0, 0], [4, 9]], [[0, 0], [6, 8]]], [[0, 9]] * 2)
    target, loss = learn(
        SAC, SACSettings(initial_temperature=0.5, target_entropy=0.5), online, slow
    )
    assert target == pytest.approx(1 + (0.75 * 4 + 0.25 * 8 + 0.5 * H) / 2)
    # The least values are (1, 3), or (2, 6) over the temperature.
    low, high = 1 / (1 + math.exp(4)), 1 / (1 + math.exp(-4))
    policy = -(low * math.log(0.75) + high * math.log(0.25))
    excess = -(low * math.log(low) + high * math.log(high)) - 0.5 * math.log(2)
    critics = ((4 - target) ** 2 + (3 - target) ** 2) / 2
    assert loss == pytest.approx(critics + policy + math.log(0.5) * excess)
    assert flat(online.q.grad) == [0, 4 - target, 0, 0, 0, 3 - target, 0, 0]
    assert flat(online.logits.grad) == [0.75 - low, 0.25 - high, 0, 0]
    assert flat(online.temperature.grad) == [excess]  # Too little entropy, so it warms up.


def test_td3():
    online = estimates([[[0, 4], [0, 0]], [[9, 3], [0, 0]]], [[1, 0], [0, 9]])
    slow = estimates([[[0, 0], [4, 9]], [[0, 0], [6, 8]]], [[LN3, 0]] * 2)
    settings = TD3Settings(gumbel_temperature=2, logit_cost=0.1)
    target, loss = learn(TD3, settings, online, slow, gumbel=(2 * LN3 - 1, 0))
    assert target == pytest.approx(1 + (0.75 * 4 + 0.25 * 8) / 2)  # One target for both critics.
    # The relaxed action is (3/4, 1/4), and the first critic's values are (-1, 1), standardised.
    assert loss == pytest.approx((0.5**2 + 0.5**2) / 2 + 0.5 + 0.1 * 0.5)
    assert flat(online.q.grad) == [0, 0.5, 0, 0, 0, -0.5, 0, 0]
    pull = 0.75 * 0.25 * 2 / 2
    assert flat(online.logits.grad) == [pull + 0.1, -pull, 0, 0]


@pytest.mark.parametrize(
    ("behaviour", "odds"), [(Behaviour(True, 0.2), [0.9, 0.1]), (Behaviour(False, 0.2), [0.7, 0.3])]
)
def test_a_behaviours_probabilities(behaviour, odds):
    assert flat(behaviour.log_probs(torch.tensor([LN3, 0])).exp()) == odds
