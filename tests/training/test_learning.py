"""One test for each fault that recurrent multi-agent trainers are known for."""

import numpy as np
import pytest
import torch

from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.algorithms.ppo_update import minibatch_inputs
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.planning.resolve import resolve
from substrates_rl.rollout.hooks import Briefing
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import ARENA, EXAMPLES, tiny_config

LEARNING = {
    "rollout": {"envs": 8, "steps": 20},
    "ppo": {"sequence_length": 10, "learning_rate": 0.01},
}


def every_sequence(trainer):
    agents, buffer = len(trainer.resolved.seating.agent_roles), trainer.buffer
    order = np.random.default_rng(0).permutation(buffer.sequences)
    return buffer.sequences_on().minibatch(np.arange(agents), np.tile(order, (agents, 1)))


def collect(trainer, update=0):
    [collected] = trainer._pool.call("collect", Briefing(update))
    return {key: torch.from_numpy(tiles) for key, tiles in collected.tiles.items()}


def test_every_sequence_counts_up_within_one_episode_and_seat():
    with probes.probe_trainer(
        probes.Counter, ["default"] * 3, rollout={"envs": 3, "steps": 24}
    ) as t:
        collect(t)
        fields = every_sequence(t).fields
    time, tag, seat = fields["vector"].unbind(-1)
    goes_on = ~fields["first"][:, 1:]
    assert torch.equal(fields["first"], time == 0)
    assert torch.equal(fields["last"], time == 10)
    assert torch.equal(time[:, 1:], (time[:, :-1] + 1) % 11)
    assert not (tag.diff(dim=1)[goes_on].any() or seat.diff(dim=1)[goes_on].any())
    assert torch.equal(fields["previous_action"][:, 1:][goes_on], fields["action"][:, :-1][goes_on])
    assert torch.equal(fields["reward"], seat * fields["action"])
    assert len(tag.unique()) == 3 * 3  # No two environments share an episode.


def test_episodes_that_are_cut_off_start_staggered_and_are_bootstrapped():
    rollout = {"envs": 3, "steps": 16, "episode_steps": 6}
    with probes.probe_trainer(probes.Counter, rollout=rollout) as trainer:
        line, buffer = trainer.update(), trainer.buffer
    ends = [np.flatnonzero(flags).tolist() for flags in buffer["last"][0].T]
    assert ends == [[1, 7, 13], [3, 9, 15], [5, 11]]
    assert buffer["bootstrap"][buffer["last"]].all()
    assert line["episode_length"] == (2 + 4 + 6 * 6) / 8


@pytest.mark.parametrize("span", [{"anneal_steps": 64}, {"anneal_share": 0.25}])
def test_an_annealed_run_slows_down_at_the_step_that_it_names(span):
    ppo = {**span, "final_learning_rate": 1e-9}
    with probes.probe_trainer(probes.Counter, ppo=ppo, steps=256) as trainer:
        moved = []
        for _ in range(3):
            before = trainer.parameters["weights"].copy()
            trainer.update()
            moved.append(np.abs(trainer.parameters["weights"] - before).max())
    assert moved[0] > moved[1] > 1e-4 > 1e-7 > moved[2]


def test_seats_are_shuffled_within_each_role_every_episode():
    roles = ["a", "b", "a", "b", "b"]
    with probes.probe_trainer(probes.Counter, roles, rollout={"envs": 1, "steps": 440}) as trainer:
        collect(trainer)
        seats = trainer.buffer["vector"][:, ::11, 0, 2]
    assert [set(taken) for taken in seats] == [{0, 2}, {1, 3, 4}, {0, 2}, {1, 3, 4}, {1, 3, 4}]
    assert (np.arange(5) == np.sort(seats, axis=0).T).all()


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"network": {"core": "gru"}, "observation": {"sprite_size": 1}},
        {"network": {"core": "none"}, "observation": {"sprite_size": 2, "rescale": "area"}},
        {"network": {"fast_path": False}},
        {"network": {"encoder": "narrow", "core": "mingru"}},
        {"network": {"encoder": "cells", "layer_norm": True}},
        {"network": {"core": f"{EXAMPLES}/my_core.py:Window"}},
        {"network": {"encoder": f"{EXAMPLES}/my_encoder.py:TwoStrides"}},
        {"observation": {"observe": ["RGB", "LAYER", "POSITION"], "allow_privileged": True}},
    ],
)
def test_recomputed_log_probabilities_equal_the_collected_ones_across_episode_ends(changes):
    substrate = load_substrate("running_with_scissors_in_the_matrix__repeated")
    short = type(substrate)(substrate.name, substrate.root)
    short.settings(short.default_roles, 0)["maxEpisodeLengthFrames"] = "13"
    with Trainer(resolve(tiny_config(rollout={"steps": 16}, **changes), short)) as trainer:
        weights = torch.from_numpy(trainer.parameters["weights"])
        weights += 0.1 * torch.randn(weights.shape, generator=torch.Generator().manual_seed(0))
        collect(trainer)
        tiles = collect(trainer, update=1)
        batch, network = every_sequence(trainer), trainer.resolved.network
    forward = network.bind(network.layout.views(weights))
    outputs = forward(minibatch_inputs(network, batch, tiles), batch.state)
    log_prob = outputs.logits.log_softmax(-1).gather(-1, batch.fields["action"][..., None])[..., 0]
    assert batch.fields["first"][:, 1:].any()
    assert log_prob.std() > 0.1
    torch.testing.assert_close(log_prob, batch.fields["log_prob"], atol=1e-4, rtol=0)
    torch.testing.assert_close(outputs.value, batch.fields["value"], atol=1e-4, rtol=0)


def learned_values(kind, gamma):
    ppo = {**LEARNING["ppo"], "gamma": gamma, "scale_rewards": False, "learning_rate": 0.005}
    with probes.probe_trainer(kind, network={"core": "none"}, **LEARNING | {"ppo": ppo}) as trainer:
        for _ in range(80):
            trainer.update()
        return trainer.buffer["value"].copy(), trainer.buffer["vector"].copy()


def test_a_time_limit_is_not_death():
    value, shown = learned_values(probes.EndlessPay, gamma=0.8)
    # Bootstrapping from the next episode's first observation would give about 4.2 and 3.4.
    np.testing.assert_allclose(value[shown[..., 1] == 1], 1 / (1 - 0.8), atol=0.15)
    np.testing.assert_allclose(value[shown[..., 0] == 1], 0.8 / (1 - 0.8), atol=0.15)


def test_a_termination_is():
    value, shown = learned_values(probes.Countdown, gamma=0.5)
    np.testing.assert_allclose(value, shown @ [1.75, 1.5, 1], atol=0.1)


@pytest.mark.parametrize(
    ("core", "optimiser", "low", "high"),
    [
        ("lstm", "adam", 0.9, 1),
        ("lstm", "muon", 0.9, 1),
        ("gru", "adam", 0.9, 1),
        ("mingru", "adam", 0.9, 1),
        ("none", "adam", 0.35, 0.6),
    ],
)
def test_delayed_recall_needs_a_recurrent_core(core, optimiser, low, high):
    ppo = {"sequence_length": 10, "learning_rate": 0.003, "entropy_cost": 0.1}
    settings = LEARNING | {"ppo": ppo | {"optimiser": optimiser}}
    with probes.probe_trainer(probes.DelayedRecall, network={"core": core}, **settings) as trainer:
        returns = [trainer.update()["per_capita_return"] for _ in range(120)]
    assert low <= np.mean(returns[-10:]) <= high


def train_on_own_rollout(trainer, tiles, agents):
    update, spec = trainer.algorithm.prepare(0, 0), trainer.algorithm.spec
    optimiser = StackedOptimiser(spec.network, trainer.parameters, spec.rows, agents, None)
    learner = trainer.algorithm.learner(optimiser, agents)
    learner.learn({key: value.numpy() for key, value in tiles.items()}, update)
    return trainer.parameters["weights"][agents].copy()


def test_stacked_training_equals_training_each_agent_alone():
    resolved, results = resolve(tiny_config(ARENA)), []
    for agents in (range(8), range(3, 4)):
        with Trainer(resolved) as trainer:
            before, tiles = trainer.parameters["weights"][3].copy(), collect(trainer)
            rewards = trainer.buffer["reward"]
            rewards[:] = np.random.default_rng(0).normal(size=rewards.shape)
            if len(agents) > 1:  # A shared norm or statistic would carry this to agent 3.
                rewards[np.arange(8) != 3] *= 1000
                trainer.buffer["value"][np.arange(8) != 3] += 50
            results.append(train_on_own_rollout(trainer, tiles, agents)[agents.index(3)])
    np.testing.assert_array_equal(*results)
    assert not np.array_equal(results[0], before)


@pytest.mark.parametrize(
    ("sharing", "networks"), [("none", [0, 1, 2]), ("role", [0, 1, 0]), ("all", [0, 0, 0])]
)
def test_sharing_ties_exactly_the_agents_that_it_names(sharing, networks):
    with probes.probe_trainer(probes.Counter, "aba", {"sharing": sharing}) as trainer:
        trainer.update()
        rows = [row.tobytes() for row in trainer.parameters["weights"]]
        assert [rows.index(row) for row in rows] == networks
        assert len(trainer.checkpoint().weights["value.bias"]) == len(set(networks))


def test_a_shared_network_steps_along_the_mean_of_its_agents_gradients():
    with probes.probe_trainer(probes.Counter, "aa", {"sharing": "all"}) as trainer:
        resolved = trainer.resolved
        optimiser = StackedOptimiser(
            resolved.network,
            trainer.parameters,
            resolved.dimensions.rows,
            range(2),
            barrier=None,
        )
        weights = optimiser.weights()
        weights["value.bias"].grad = torch.tensor([[1.0], [-5.0]])
        assert optimiser.step(weights, rate=0.1, max_norm=10, number=1).tolist() == [2, 2]
        assert weights["value.bias"].flatten().tolist() == pytest.approx([0.1, 0.1], abs=1e-5)


@pytest.mark.parametrize("sprite_size", [8, 1])
def test_the_fast_path_learns_what_the_plain_path_learns(sprite_size):
    changes = []
    for fast in (True, False):
        config = tiny_config(
            ARENA, network={"fast_path": fast}, observation={"sprite_size": sprite_size}
        )
        with Trainer(resolve(config)) as trainer:
            before = trainer.parameters["weights"].copy()
            trainer.update()
            changes.append(trainer.parameters["weights"] - before)
    assert np.linalg.norm(changes[0] - changes[1]) < 0.01 * np.linalg.norm(changes[1])


def test_the_other_observations_reach_the_policy():
    with Trainer(resolve(tiny_config(ARENA))) as trainer:
        tiles, network = collect(trainer), trainer.resolved.network
        batch = every_sequence(trainer)
        forward = network.bind(
            network.layout.views(torch.from_numpy(trainer.parameters["weights"]))
        )
    inputs = minibatch_inputs(network, batch, tiles)
    for column in range(4):  # The collective reward, two of the inventory, and ready-to-shoot.
        before = forward(inputs, batch.state).logits
        inputs.observations["vector"][..., column] += 1
        assert (forward(inputs, batch.state).logits != before).any(-1).all()


def test_shards_of_a_minibatch_take_the_step_of_the_whole(monkeypatch):
    config = {"rollout": {"envs": 8, "steps": 32}, "ppo": {"sequence_length": 8, "epochs": 1}}
    steps = {}
    for least in (16, 1000):
        monkeypatch.setattr("substrates_rl.networks.rows._LEAST_STEPS", least)
        with probes.probe_trainer(probes.Counter, "aba", {"sharing": "role"}, **config) as trainer:
            before, shards = (
                trainer.parameters["weights"].copy(),
                trainer.resolved.dimensions.rows.shards,
            )
            trainer.update()
            steps[shards] = (trainer.parameters["weights"] - before)[::shards]
    assert np.linalg.norm(steps[8] - steps[1]) < 1e-3 * np.linalg.norm(steps[1])
