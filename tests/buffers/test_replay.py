import numpy as np
import pytest
from hypothesis import given

from substrates_rl.buffers import samplers
from tests.rings import AGENTS, ENVS, all_windows, rings


@given(rings())
def test_windows_hold_each_recent_step_once_with_what_followed_it(ring):
    replay, histories = ring
    windows, shape = all_windows(replay), replay.shape
    fields = {
        name: field[:, shape.burn_in :]
        for name, field in (windows._asdict() | windows.observations).items()
        if name
        in (
            *replay.shape.observations,
            "playing",
            "first",
            "previous_action",
            "action",
            "log_prob",
            "reward",
            "terminal",
        )
    }
    for agent in range(AGENTS):
        steps = {step.seen + agent: step for past in histories for step in past}
        met = []
        for time, sequence in np.argwhere(windows.usable[agent]):
            now, following = (agent, time, sequence), (agent, time + 1, sequence)
            met.append(step := steps[fields["seen"][now]])
            assert step.playing[agent]
            assert (fields["action"][now], fields["first"][now]) == (step.action, step.first)
            if step.ending != "terminated":
                assert fields["seen"][following] == step.following + agent
                assert not fields["first"][following]
            if step.ending == "truncated":
                assert fields["previous_action"][following] == step.action
            if windows.playing[agent, 0, sequence]:
                assert (
                    windows.state[0][agent, sequence]
                    == -windows.observations["seen"][agent, 0, sequence]
                )
        seen = [step.seen for step in met]
        assert len(seen) == len(set(seen))
        # A step takes at most two rows, and the oldest slot may be partly overwritten.
        surely = (shape.rows - shape.sequence_length - shape.burn_in) // 2
        for past in histories:
            recent = past[max(shape.burn_in, len(past) - surely) : -1]
            assert {step.seen for step in recent if step.playing[agent]} <= set(seen)
        assert (replay.learnable(agent) == windows.usable[agent].any(0)).all()
        assert np.isinf(replay["priority"][agent].ravel()[replay.learnable(agent)]).all()
    assert replay.steps <= AGENTS * ENVS * shape.rows


def test_the_prioritised_sampler_draws_by_priority_and_its_weights_undo_that():
    priorities, stream = np.array([1, 4, 16, np.inf], np.float32), np.random.default_rng(0)
    chosen, weights = samplers.Prioritised(0.5, 1)(priorities, 100_000, stream)
    assert np.bincount(chosen) / 100_000 == pytest.approx(np.array([1, 2, 4, 4]) / 11, abs=0.005)
    assert np.bincount(chosen, weights) / 100_000 == pytest.approx([0.25] * 4, abs=0.01)
    chosen, weights = samplers.uniform(priorities, 100_000, stream)
    assert np.bincount(chosen, weights) / 100_000 == pytest.approx([0.25] * 4, abs=0.01)
