import warnings

import pytest

import substrates_rl as srl
from substrates_rl.training.health import Health
from tests import probes
from tests.helpers import tiny_config


def concerns(kind, updates, **changes):
    with probes.probe_trainer(kind, **changes) as trainer:
        health = Health(trainer.resolved.network.actions, trainer.resolved.config.ppo.gamma)
        return [text for _ in range(updates) for text in health.concerns(trainer.update())]


def test_a_sound_run_raises_no_concern():
    assert concerns(probes.EndlessPay, 60, ppo={"gamma": 0.9}) == []


def test_entropy_that_collapses_is_reported_once():
    [text] = concerns(probes.Counter, 60, ppo={"learning_rate": 0.02, "entropy_cost": 0})
    assert "entropy has collapsed" in text


def test_values_beyond_any_possible_return_are_reported():
    found = concerns(probes.Countdown, 10, ppo={"learning_rate": 30, "gamma": 0.5})
    assert sum("values diverge" in text for text in found) == 1


@pytest.mark.parametrize("reward", [None, "bonus"])
def test_a_run_without_any_reward_is_told_unless_it_learns_from_another(reward, monkeypatch):
    class Bonus(srl.Reward):
        def __call__(self, step):
            return step.rewards + 1

    monkeypatch.setattr("substrates_rl.training.health._STEPS_WITHOUT_REWARD", 64)
    with warnings.catch_warnings(record=True, action="always") as caught:
        srl.train(tiny_config(steps=128, reward=reward and Bonus))
    texts = [
        str(warning.message)[:42] for warning in caught if warning.category is srl.TrainingWarning
    ]
    assert texts == ([] if reward else ["no reward has been seen in 64 agent steps,"])
