import numpy as np
import pytest
import torch

import substrates_rl as srl
from benchmarks.speed.launches import count_operations
from substrates_rl.algorithms.ppo_update import minibatch_inputs
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.trainer import Trainer
from tests.helpers import ARENA, EXAMPLES, tiny_config
from tests.training.test_learning import collect, every_sequence

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
VARIANTS = [
    {},
    {"observation": {"sprite_size": 1}, "network": {"core": "gru", "sharing": "all"}},
    {"observation": {"allow_privileged": True}, "network": {"encoder": "layers"}},
    {"network": {"encoder": f"{EXAMPLES}/my_encoder.py:TwoStrides"}},
    {"network": {"core": f"{EXAMPLES}/my_core.py:Window"}},
    {"network": {"encoder": "narrow", "core": "mingru"}},
    {"observation": {"sprite_size": 2}, "network": {"core": "none"}},
]
JOBS = [
    *VARIANTS,
    {"recipe": "general", "network": {"layer_norm": True}, "ppo": {"weight_decay": 0.1}},
    {"heads": ["mappo"]},
    {"network": {"fast_path": False}},
    {"network": {"encoder": "cells"}},
    {"network": {"encoder": "attention", "core": "lstm_mlp", "sharing": "all"}},
    *({"algorithm": name} for name in ("dqn", "sac", "td3")),
    {"algorithm": "sac", "network": {"core": "mingru"}, "replay": {"estimator": "retrace"}},
]


@pytest.mark.parametrize("changes", VARIANTS)
def test_the_gpus_operations_equal_the_kernels_and_stay_on_their_device(changes):
    with Trainer(resolve(tiny_config(ARENA, **changes))) as trainer:
        tiles, network = collect(trainer), trainer.resolved.network
        batch, flat = every_sequence(trainer), torch.from_numpy(trainer.parameters["weights"])
    inputs, weights = minibatch_inputs(network, batch, tiles), network.layout.views(flat)
    results = [network.bind(weights, kernels=k)(inputs, batch.state) for k in (True, False)]
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)

    # The meta device refuses numpy, and tensors that were left on the CPU.
    move = torch.utils._pytree.tree_map
    moved = move(lambda tensor: tensor.to("meta"), (weights, inputs, batch.state))
    assert network.bind(moved[0])(*moved[1:]).logits.is_meta


@pytest.mark.parametrize("changes", JOBS)
def test_an_update_runs_on_the_meta_device_and_seldom_reads_from_it(changes):
    count = count_operations(tiny_config(ARENA, **changes))
    # A replay's priorities come back after each step. All else does once, after the last.
    assert count.reads <= 5 + count.gradient_steps * ("algorithm" in changes)
    assert count.launches > 50 * count.gradient_steps


def test_the_operations_in_a_step_are_few_and_do_not_grow_with_the_agents():
    def launches(agents, **changes):
        sizes = {"rollout": {"steps": 32}, "ppo": {"sequence_length": 32}}
        count = count_operations(tiny_config(ARENA, roles=["default"] * agents, **sizes, **changes))
        return count.launches / count.gradient_steps

    assert launches(2) == launches(8) < 800
    assert launches(2, network={"core": "mingru"}) < 400


@needs_gpu
@pytest.mark.parametrize("changes", JOBS)
def test_an_update_on_the_gpu_equals_the_cpus(changes, monkeypatch):
    # By default cuDNN rounds a convolution's inputs to 10 bits, which Adam's first steps magnify.
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "0")  # For the workers.
    steps = []
    for device in ("cpu", "cuda"):
        with Trainer(resolve(tiny_config(ARENA, device=device, workers=2, **changes))) as trainer:
            before = trainer.parameters["weights"].copy()
            trainer.update()
            steps.append(trainer.parameters["weights"] - before)
    assert np.linalg.norm(steps[0] - steps[1]) < 0.001 * np.linalg.norm(steps[0])


@needs_gpu
def test_a_run_trained_on_the_gpu_resumes_on_the_cpu():
    srl.train(tiny_config(device="cuda"), "run")
    assert len(srl.train(srl.Config(device="cpu", steps=96), "run", resume=True).metrics) == 3


def test_a_missing_gpu_is_refused_before_any_work():
    with pytest.raises(srl.InputError, match="--device cpu"):
        resolve(tiny_config(device="cuda:99"))
