"""A weight moves only in the steps in which it has a gradient."""

import math

import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.algorithms.optim.adam import EPSILON
from substrates_rl.algorithms.optim.nonzero import nonzero_spans, nonzero_spans_reference
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.planning.resolve import resolve
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import tiny_config


def optimiser_of(trainer, muon=False):
    spec = trainer.algorithm.spec
    rows = range(len(spec.rows))
    return StackedOptimiser(spec.network, trainer.parameters, spec.rows, rows, None, muon=muon)


def step(optimiser, gradients, number=1, **own_rates):
    weights = optimiser.weights()
    for name, by_row in gradients.items():
        shape = weights[name].shape
        weights[name].grad = torch.tensor(by_row).view(-1, *[1] * (len(shape) - 1)).expand(shape)
    return optimiser.step(weights, 0.1, 1e9, number, own_rates)


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_an_agent_that_sat_out_a_rollout_keeps_its_weights_and_its_moments(optimiser):
    changes = {"agents": 5, "rollout": {"envs": 1}, "ppo": {"optimiser": optimiser}}
    changes["ppo"]["weight_decay"] = 0.1
    with probes.probe_trainer(probes.Counter, **changes) as trainer:
        has_learned, checked = np.zeros(5, bool), 0
        for _ in range(12):
            before = {
                name: trainer.parameters[name].copy() for name in ("weights", "moments", "steps")
            }
            trainer.update()
            played = trainer.buffer["playing"].any((1, 2))
            for name, old in before.items():
                moved = (trainer.parameters[name] != old).reshape(5, -1).any(1)
                assert moved.tolist() == played.tolist()
            checked += (has_learned & ~played).sum()
            has_learned |= played
    assert checked > 5


def test_weight_decay_shrinks_only_the_hidden_matrices():
    def trained(decay):
        ppo = {"weight_decay": decay, "learning_rate": 0.01, "epochs": 2, "minibatches": 2}
        with probes.probe_trainer(probes.Counter, ppo=ppo) as trainer:
            trainer.update()
            return trainer.checkpoint().weights

    plain, decayed = trained(0), trained(5)
    for name, weight in plain.items():
        is_hidden = name in ("mlp.0.weight", "core.input.weight", "core.recurrent")
        torch.testing.assert_close(decayed[name], weight * (np.exp(-0.2) if is_hidden else 1))


@pytest.mark.parametrize(("encoder", "size"), [("conv8x8", 0.1), ("cells", 1.0)])
def test_embeddings_take_steps_ten_times_as_large(encoder, size):
    names = "encoders.0.first.weight", "encoders.0.second.weight"
    with Trainer(resolve(tiny_config(network={"encoder": encoder}))) as trainer:
        optimiser = optimiser_of(trainer)
        before = {name: optimiser.weights()[name].clone() for name in names}
        step(optimiser, {name: [1.0, 1.0] for name in names})
        moves = [(before[name] - optimiser.weights()[name]).mean().item() for name in names]
    assert moves == pytest.approx([size, 0.1], rel=1e-3)


@pytest.mark.parametrize("muon", [False, True])
def test_a_weight_without_a_gradient_does_not_get_the_previous_one(muon):
    with probes.probe_trainer(probes.Counter) as trainer:
        optimiser = optimiser_of(trainer, muon)
        step(optimiser, {"mlp.0.weight": [1.0, 1.0], "value.bias": [1.0, 1.0]})
        before = optimiser.weights()["mlp.0.weight"].clone()
        assert step(optimiser, {"value.bias": [3.0, 0.0]}, 2).tolist() == [3, 0]
        assert torch.equal(optimiser.weights()["mlp.0.weight"], before)


def test_a_delayed_weight_follows_torchs_adam_on_its_own_steps():
    theirs = torch.zeros(1, requires_grad=True)
    adam = torch.optim.Adam([theirs], lr=0.1, eps=EPSILON)
    with probes.probe_trainer(probes.Counter) as trainer:
        optimiser = optimiser_of(trainer)
        for number in range(1, 10):
            is_due, gradient = number % 3 == 0, 5.0 - number
            gradients = dict.fromkeys(["value.bias", "policy.bias"], (gradient, gradient))
            step(optimiser, gradients, number, **{"policy.bias": 0.1 * is_due})
            if is_due:
                theirs.grad = torch.tensor([gradient])
                adam.step()
        assert optimiser.weights()["policy.bias"][0, 0].item() == pytest.approx(theirs.item())


def test_td3s_actor_counts_its_own_steps_through_a_resume():
    config = tiny_config(algorithm="td3", td3={"policy_delay": 3})
    srl.train(config, "run")
    run = srl.train(config.replace(steps=160), "run", resume=True)
    steps = load_checkpoint(run.path).learner["steps"]
    assert (steps["mlp.0.weight"].tolist(), steps["policy.bias"].tolist()) == ([10, 10], [3, 3])


def test_agents_that_sat_out_do_not_dilute_a_shared_gradient():
    with probes.probe_trainer(probes.Counter, "aaa", {"sharing": "all"}) as trainer:
        assert step(optimiser_of(trainer), {"value.bias": [2.0, 0.0, 4.0]}).tolist() == [3] * 3


def test_minibatches_without_steps_do_not_count_in_the_metrics():
    changes = {"agents": 5, "ppo": {"learning_rate": 1e-9, "minibatches": 4}}
    with probes.probe_trainer(probes.Counter, **changes) as trainer:
        lines = [trainer.update() for _ in range(3)]
    for line in lines:
        assert [line["entropy"], line["least_entropy"]] == pytest.approx(
            [math.log(2)] * 2, abs=0.01
        )


def test_the_scan_for_gradients_equals_its_reference():
    rows = torch.tensor([[0, -0.0, 0, 1e-40], [0, math.nan, 0, 0]])
    bounds = np.array([0, 2, 4])
    assert nonzero_spans(rows, bounds).tolist() == [[False, True], [True, False]]
    assert np.array_equal(nonzero_spans(rows, bounds), nonzero_spans_reference(rows, bounds))


@pytest.mark.parametrize("muon", [False, True])
@pytest.mark.parametrize("sharing", ["none", "role"])
def test_a_gpus_batched_step_equals_the_cpus(sharing, muon):
    results = []
    for device in ("cpu", "cpu:0"):  # Any other name than "cpu" selects the batched step.
        with probes.probe_trainer(probes.Counter, "aba", {"sharing": sharing}) as trainer:
            spec, generator = trainer.algorithm.spec, torch.Generator().manual_seed(0)
            rows, norms = range(len(spec.rows)), []
            optimiser = StackedOptimiser(
                spec.network, trainer.parameters, spec.rows, rows, None, device, muon
            )
            for number in range(1, 9):
                weights, played = optimiser.weights(), torch.rand(3, generator=generator) < 0.7
                for weight in weights.values():
                    gradient = torch.randn(weight.shape, generator=generator)
                    gradient[~played | (torch.rand(3, generator=generator) < 0.3)] = 0
                    weight.grad = gradient
                own_rates = {"policy.bias": 0.1 * (number % 2), "mlp.0.weight": 0.02}
                norms.append(optimiser.step(weights, 0.01, 60.0, number, own_rates))
            optimiser.publish()
            leaders = [group[0] for group in spec.rows.groups]
            state = [trainer.parameters[name][leaders] for name in ("moments", "steps")]
            results.append([trainer.parameters["weights"].copy(), *state, norms])
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-5)
