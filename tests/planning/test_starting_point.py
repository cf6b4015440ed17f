import pytest

import substrates_rl as srl
from tests.helpers import KITCHEN


def cooked(population):
    [played] = srl.evaluate(population, "self_play", episodes=2, workers=1).scenarios
    return played["focal_per_capita_return"]


def test_cooks_keep_their_return_when_they_train_on_with_the_defaults():
    config = srl.Config(substrate=KITCHEN, init_from=f"zoo:{KITCHEN}", steps="40k", workers=1)
    assert cooked(srl.train(config)) >= 0.9 * cooked(f"zoo:{KITCHEN}") > 400


@pytest.mark.parametrize(
    ("given", "expected"), [({}, (2e-4, 300_000)), ({"learning_rate": 1e-3}, (1e-3, None))]
)
def test_the_rate_is_the_origins_last_and_warms_up_unless_it_is_given(given, expected):
    ppo = srl.plan(srl.Config(substrate=KITCHEN, init_from=f"zoo:{KITCHEN}", ppo=given)).config.ppo
    assert (ppo.learning_rate, ppo.learning_rate_warmup) == expected
