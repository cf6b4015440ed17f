import shutil

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.trainer import Trainer
from tests.helpers import KITCHEN, tiny_config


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


@pytest.mark.parametrize(
    ("changes", "cost"),
    [
        ({}, 2),
        ({"reward": "prosocial"}, 0),
        ({"substrate": "collaborative_cooking__ring"}, 0),
        ({"origin_cost": 0}, 0),
    ],
)
def test_the_origin_advises_only_where_its_aids_are_gone_in_its_own_game(changes, cost):
    config = srl.Config(**{"substrate": KITCHEN, "init_from": f"zoo:{KITCHEN}"} | changes)
    assert resolve(config).config.origin_cost == cost


def test_the_advice_is_the_origins_policy_and_a_resume_reads_the_runs_copy():
    srl.train(tiny_config(reward="prosocial"), "first")
    config = tiny_config(init_from="first", origin_until=96)
    with Trainer(resolve(config)) as trainer:
        trainer.update()
        buffer = trainer.buffer
        taken = np.take_along_axis(buffer["advice"], buffer["action"][..., None], -1)[..., 0]
        np.testing.assert_allclose(taken, 2 * np.exp(buffer["log_prob"]), rtol=1e-5)
    srl.train(config, "second")
    shutil.rmtree("first")
    losses = [
        line["advice_loss"] for line in srl.train({"steps": 128}, "second", resume=True).metrics
    ]
    assert [loss > 0 for loss in losses] == [True, True, True, False]
