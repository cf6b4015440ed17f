import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from substrates_rl.algorithms.base import LossContext
from substrates_rl.algorithms.optim.adam import EPSILON, adam_step, adam_step_reference
from substrates_rl.algorithms.ppo import PPO, PPOBatch
from substrates_rl.algorithms.ppo_update import _standardised
from substrates_rl.algorithms.returns import generalised_advantage, running_returns
from substrates_rl.config.sections import ScheduledPPOSettings
from substrates_rl.errors import InputError
from substrates_rl.networks.network import Outputs


@given(st.integers(0, 1000), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_the_discounted_sum_of_errors_up_to_an_episodes_end(seed, gamma, lam):
    generator = np.random.default_rng(seed)
    reward, value, bootstrap = generator.normal(size=(3, 2, 12, 3))
    last = generator.random((2, 12, 3)) < 0.2
    found = generalised_advantage(reward, value, bootstrap, last, gamma, lam)
    for agent, start, env in np.ndindex(found.shape):
        expected = 0.0
        for time in range(start, 12):
            here = agent, time, env
            ends = last[here] or time == 11
            following = bootstrap[here] if ends else value[agent, time + 1, env]
            error = reward[here] + gamma * following - value[here]
            expected += (gamma * lam) ** (time - start) * error
            if ends:
                break
        assert found[agent, start, env] == pytest.approx(expected)


def test_running_returns_start_anew_with_each_episode():
    first = np.array([False, False, True, False]).reshape(1, 4, 1)
    returns = running_returns(np.ones((1, 4, 1)), first, np.array([[4.0]]), gamma=0.5)
    assert returns.ravel().tolist() == [3, 2.5, 1, 1.5]


def test_the_loss_and_its_gradient_match_a_derivation_by_hand():
    # Both steps now have p = 1/2 and had 1/4: a ratio of 2, clipped only where the advantage is up.
    logits = torch.zeros(1, 1, 2, 2, requires_grad=True)
    batch = PPOBatch(
        action=torch.tensor([[[0, 0]]]),
        log_prob=torch.full((1, 1, 2), math.log(0.25)),
        advantage=torch.tensor([[[1.0, -1.0]]]),
        target=torch.tensor([[[3.0, 1.0]]]),
        weight=torch.ones(1, 1, 2),
        value=torch.ones(1, 1, 2),
    )
    settings = ScheduledPPOSettings(clip=0.2, value_cost=0.5, entropy_cost=0.1)
    outputs = Outputs(logits, torch.ones(1, 1, 2), [], None)
    by_step, statistics = PPO(settings).loss(outputs, batch, LossContext(0, 1))
    loss = by_step.mean()
    assert loss.item() == pytest.approx((-1.2 + 2) / 2 + 0.5 * 1 - 0.1 * math.log(2))
    assert statistics["clip_fraction"].mean().item() == 1
    loss.backward()
    torch.testing.assert_close(logits.grad[0, 0], torch.tensor([[0, 0], [0.5, -0.5]]))


@pytest.mark.parametrize("step", [adam_step, adam_step_reference])
def test_adam_equals_torchs(step):
    torch.manual_seed(0)
    theirs = torch.randn(100, requires_grad=True)
    ours, moments = theirs.detach().clone(), torch.zeros(2, 100)
    optimiser = torch.optim.Adam([theirs], lr=0.01, eps=EPSILON)
    for number in range(1, 20):
        gradient = torch.randn(100) * torch.logspace(-7, 1, 100)
        theirs.grad = gradient * 0.5
        optimiser.step()
        step(ours, moments, gradient, torch.tensor(0.5), 0.01, number)
    torch.testing.assert_close(ours, theirs.detach())


@pytest.mark.parametrize(("size", "damping", "expected"), [(0.01, 0, 1), (0.05, 0.2, 0.2)])
def test_damping_keeps_faint_advantages_faint(size, damping, expected):
    values = 3 + size * torch.tensor([[[1.0, -1.0]]])
    found = _standardised(values, torch.ones_like(values), damping)
    assert found.ravel().tolist() == pytest.approx([expected, -expected], rel=1e-3)


def test_schedules_are_linear_and_then_stay():
    settings = ScheduledPPOSettings(
        learning_rate=0.5, final_learning_rate=0.1, entropy_cost=0.3, anneal_steps="1k"
    )
    later = [settings.after(steps) for steps in (0, 250, 1000, 5000)]
    assert [now.learning_rate for now in later] == pytest.approx([0.5, 0.4, 0.1, 0.1])
    assert {now.entropy_cost for now in later} == {0.3}
    assert settings.replace(final_entropy_cost=0).after(500).entropy_cost == pytest.approx(0.15)
    with pytest.raises(InputError, match="give a final value"):
        ScheduledPPOSettings(anneal_steps=10)


@pytest.mark.parametrize(("span", "rate"), [(None, 3), (0.5, 1), ("4k", 4), ("40s", 4.5)])
def test_a_span_is_the_budget_or_a_share_or_steps_or_seconds(span, rate):
    rates = {"learning_rate": 5, "final_learning_rate": 1}
    settings = ScheduledPPOSettings(**rates, anneal_steps=span, budget=(2000, None))
    assert settings.after(1000, seconds=5).learning_rate == rate
    warming = settings.replace(learning_rate_warmup=2000).after(1000, seconds=5)
    assert warming.learning_rate == pytest.approx(0.51 * rate)
