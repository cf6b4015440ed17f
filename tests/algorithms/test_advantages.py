import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.algorithms.advantages import Alignment
from substrates_rl.config.sections import PPOSettings
from substrates_rl.networks.network import Inputs
from tests import probes
from tests.helpers import EXAMPLES, tiny_config, without_timings

# With these and values of 0, an advantage is its step's reward.
SETTINGS = PPOSettings(gamma=0.5, gae_lambda=0)


def rollout(rewards, first=(0,), has_critic=True):
    reward = np.array(rewards, np.float32)[..., None]
    starts = np.zeros(reward.shape, bool)
    starts[:, list(first)] = True
    flags = np.broadcast_to(np.reshape(has_critic, (-1, 1, 1)), reward.shape)
    return srl.Rollout(reward, 0 * reward, 0 * reward, starts, np.roll(starts, -1, 1), flags, flags)


def test_alignment_by_hand_within_and_across_rollouts():
    estimator = Alignment(SETTINGS, weight=2, normalise=False)
    # The first agent's sums are 0, 4/2 and 4/4 + 2/2, and the second's 0, 1/2 and 1/4 - 3/2.
    found = estimator(rollout([[4, 2, 8], [1, -3, 5]]))[..., 0]
    np.testing.assert_allclose(found, [[4, 2 - 2 * 3, 8 + 2 * 5], [1, -3 + 1, 5 - 1.25 * 8]])
    # They go on as (2 + 8)/2 and (-1.25 + 5)/2, until the next episode starts.
    found = estimator(rollout([[1, 1], [2, 2]], first=[1]))[..., 0]
    np.testing.assert_allclose(found, [[1 + 5 * 2, 1], [2 + 1.875, 2]])


def test_alignment_sums_over_the_others_that_have_a_critic():
    steps = rollout([[2, 0], [0, 3], [0, 4], [0, 100]], has_critic=[True, True, True, False])
    assert Alignment(SETTINGS, 2, normalise=False)(steps)[0, 1, 0] == 1 * (3 + 4)


def test_normalised_alignment_has_its_weight_at_any_scale_of_rewards():
    rewards = np.random.default_rng(0).normal(size=(3, 50))
    for scale in (1e-3, 1e3):
        term = Alignment(SETTINGS, 0.3)(rollout(scale * rewards))[..., 0] / scale - rewards
        assert np.linalg.norm(term) == pytest.approx(0.3 * np.linalg.norm(rewards), rel=1e-4)
    assert not Alignment(SETTINGS)(rollout(0 * rewards)).any()


def cooperation(advantage):
    """Trains, and returns the chance of cooperating at first, and after CC, CD and DD."""
    changes = {
        "network": {"core": "none", "sharing": "all"},
        "league": "past",
        "league_options": {"snapshot_steps": 5000, "idle": 0},
        "rollout": {"envs": 32, "steps": 16},
        "ppo": {"sequence_length": 16, "minibatches": 1, "learning_rate": 3e-3, "gamma": 0.9}
        | {"gae_lambda": 0.5, "value_lambda": 0.8, "entropy_cost": 0.15},
    }
    with probes.probe_trainer(probes.PrisonersDilemma, advantage=advantage, **changes) as trainer:
        for _ in range(150):
            trainer.update()
        network, weights = trainer.resolved.network, torch.tensor(trainer.parameters["weights"][:1])
    vector = torch.tensor([[[[1.0, 0, 0], [0, 1, 1], [0, 1, -1], [0, -1, -1]]]])
    inputs = Inputs({"vector": vector}, {}, (vector[..., 1] < 0).long(), vector[..., 0] > 0)
    outputs = network.bind(network.layout.views(weights))(inputs, network.initial_state(1, 4))
    return outputs.logits.softmax(-1)[0, 0, :, 0].detach().numpy()


def test_in_the_iterated_prisoners_dilemma_alignment_reciprocates_where_gae_defects():
    assert cooperation("gae").max() < 0.2
    start, after_cooperation, after_being_exploited, after_defection = cooperation("alignment")
    assert min(start, after_cooperation) > 0.8
    assert max(after_being_exploited, after_defection) < 0.3


class Reversed(srl.Advantage):
    def __init__(self, settings, factor=1.0):
        super().__init__(settings)
        self.factor = factor

    def __call__(self, rollout):
        return self.factor * super().__call__(rollout)


class Summed(srl.Advantage):
    def __call__(self, rollout):
        return rollout.reward.sum(0)


def learned_return(**changes):
    values = {"rollout": {"envs": 8, "steps": 12}, "ppo": {"learning_rate": 0.02}}
    with probes.probe_trainer(probes.Counter, **values, **changes) as trainer:
        return [trainer.update() for _ in range(20)][-1]


def test_a_users_estimator_decides_what_is_learned():
    good, bad = (
        learned_return(advantage=Reversed, advantage_options={"factor": factor})
        for factor in (1, -1)
    )
    assert bad["per_capita_return"] < 0.5 < 5 < good["per_capita_return"]


def test_the_example_algorithm_learns_and_logs_its_own_statistics():
    line = learned_return(algorithm=f"{EXAMPLES}/my_algorithm.py:PenalisedPPO")
    assert line["per_capita_return"] > 5
    assert {"approx_kl", "entropy"} <= set(line)
    assert "clip_fraction" not in line


def test_a_users_algorithm_is_checked_repeats_resumes_and_plays_without_its_file(cli):
    name = f"{EXAMPLES}/my_algorithm.py:PenalisedPPO"
    assert "loss is pure" in cli("check", "coins", "--algorithm", name, "--learning-rate", 0.01)[1]
    config = tiny_config("coins").replace(algorithm=name, algorithm_options={"penalty": 3})
    alone, together = (srl.train(config.replace(workers=n)) for n in (1, 2))
    assert without_timings(alone.metrics) == without_timings(together.metrics)
    assert cli("evaluate", alone.path, "--scenario", "self_play", "--episodes", 1)[0] == 0
    assert "--trust" in cli("train", "--resume", "--out", alone.path, "--steps", 128)[2]
    assert (
        len(
            srl.train(
                {"steps": 128}, alone.path, resume=True, trust=[EXAMPLES / "my_algorithm.py"]
            ).metrics
        )
        == 4
    )


def test_a_recipes_table_applies_to_a_users_algorithm():
    assert srl.Config(recipe="general", algorithm=Averaged).ppo.optimiser == "muon"


class Averaged(srl.PPO):
    def loss(self, outputs, batch, context):
        return srl.Loss(super().loss(outputs, batch, context).total.mean(), {})


class MixesAgents(srl.PPO):
    def loss(self, outputs, batch, context):
        centred = batch._replace(advantage=batch.advantage - batch.advantage.mean())
        return super().loss(outputs, centred, context)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"advantage": "alinment"}, "did you mean 'alignment'"),
        ({"advantage": "alignment", "advantage_options": {"wieght": 1}}, "did you mean 'weight'"),
        ({"advantage": Summed}, r"\[agent, time, env\], here \[2, 16, 2\]; it gave \[16, 2\]"),
        ({"advantage": "alignment", "algorithm": "dqn"}, "advantage belongs to ppo"),
        ({"algorithm": Averaged}, "Do not take their means"),
        ({"algorithm": MixesAgents}, "mixes agents"),
        ({"algorithm": Summed}, "subclass of substrates_rl.PPO"),
        ({"algorithm_options": {"clip": 1}}, r"ppo has the table \[ppo\]"),
    ],
)
def test_bad_rules_are_refused(changes, message):
    with pytest.raises(srl.InputError, match=message):
        srl.check(srl.Config(substrate="coins", **changes))
