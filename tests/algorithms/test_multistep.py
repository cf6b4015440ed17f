"""Each estimator, on windows of a ring, against a plain loop over what really happened."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from substrates_rl.algorithms.off_policy import multistep
from substrates_rl.algorithms.off_policy.dqn import DQN
from substrates_rl.algorithms.off_policy.rule import Bootstrap, Transitions
from substrates_rl.config.sections import DQNSettings, ReplaySettings
from tests.rings import all_windows, rings

GAMMA, LAMBDA = 0.9, 0.8
_stream = np.random.default_rng(0)
Q, ENTROPY = _stream.normal(size=(3000, 3)), _stream.random(3000)  # By observation.
POLICY = _stream.dirichlet([1, 1, 1], 3000)
VALUE = (POLICY * Q).sum(1)


def n_step_loop(steps, agent, entropy):
    total = 0
    for taken, step in enumerate(steps):
        total += GAMMA**taken * (step.reward + agent)
        if step.ending == "terminated":
            return total
        total += GAMMA ** (taken + 1) * entropy[step.following + agent]
        if step.ending:
            break
    return total + GAMMA ** (taken + 1) * VALUE[step.following + agent]


def retrace_loop(steps, agent, entropy):
    """In the paper's form: Q, plus the traced sum of one-step errors."""
    total, trace = Q[steps[0].seen + agent, steps[0].action], 1
    for taken, step in enumerate(steps):
        at = step.seen + agent, step.action
        if taken:
            trace *= GAMMA * LAMBDA * min(1, POLICY[at] / np.exp(step.log_prob))
        total += trace * (n_step_loop([step], agent, entropy) - Q[at])
        if step.ending:
            break
    return total


@pytest.mark.parametrize("soft", [False, True])
@pytest.mark.parametrize(
    ("estimator", "loop"), [("n_step", n_step_loop), ("retrace", retrace_loop)]
)
@given(ring=rings(), n=st.integers(1, 6))
def test_an_estimator_equals_its_plain_loop(estimator, loop, soft, ring, n):
    replay, histories = ring
    windows, shape = all_windows(replay), replay.shape
    action, *others = (
        torch.tensor(getattr(windows, name)[:, shape.burn_in :])
        for name in Transitions._fields[:-1]
    )
    steps = Transitions(action.long(), *others, torch.tensor(windows.goes_on))
    seen = windows.observations["seen"][:, shape.burn_in :]
    policy, q, entropy = (torch.tensor(table[seen]) for table in (POLICY, Q, ENTROPY))
    settings = ReplaySettings(estimator=estimator, n_steps=n, retrace_lambda=LAMBDA)
    rule = DQN(DQNSettings(gamma=GAMMA), settings)
    found = rule.targets(Bootstrap(policy, q, entropy if soft else None), steps)

    # The newest step counts only if what came of it is stored, as it is after a truncation.
    known = [past if past[-1].ending == "truncated" else past[:-1] for past in histories]
    futures = {step.seen: past[index:] for past in known for index, step in enumerate(past)}
    for agent, time, sequence in np.argwhere(windows.usable):
        most = min(shape.sequence_length - time, n if estimator == "n_step" else 99)
        future = futures[seen[agent, time, sequence] - agent][:most]
        expected = loop(future, agent, ENTROPY * soft)
        assert found[agent, time, sequence].item() == pytest.approx(expected, abs=1e-4)


def random_steps(seed):
    reward, value, *chances = torch.rand(4, 2, 9, 5, generator=torch.Generator().manual_seed(seed))
    return reward, GAMMA * (chances[0] > 0.1), value, chances[1] > 0.2


@given(st.integers(0, 999))
def test_one_step_is_the_one_step_target(seed):
    reward, discount, value, _ = steps = random_steps(seed)
    assert torch.equal(multistep.n_step_return(*steps, n=1), reward + discount * value)
    soft = multistep.soft_n_step_return(*steps, n=1, entropy=value.flip(1))
    torch.testing.assert_close(soft, reward + discount * (value + value.flip(1)))


@given(st.integers(0, 999), st.floats(0, 1))
def test_retrace_on_policy_is_the_lambda_return(seed, lam):
    steps = random_steps(seed)
    shares = [(1 - lam) * lam**n for n in range(8)] + [lam**8]
    mixed = sum(share * multistep.n_step_return(*steps, n + 1) for n, share in enumerate(shares))
    found = multistep.retrace(*steps, q=steps[2], ratio=torch.ones(2, 9, 5), lam=lam)
    torch.testing.assert_close(found, mixed)
