"""DQN, SAC and TD3 in the whole training loop."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.planning.resolve import resolve
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runtime import processes
from substrates_rl.sweeps.grid import read_sweep
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import ARENA, EXAMPLES, KITCHEN, tiny_config
from tests.training.test_runs import same_run

ALGORITHMS = ["dqn", "sac", "td3"]
REPLAY = {"capacity": 20_000, "learn_every": 40, "batch_sequences": 32, "sequence_length": 5}


def train_on(kind, algorithm, updates, core="none", replay=(), **table):
    table = {"learning_rate": 0.005, "scale_rewards": False, "exploration_steps": 4000} | table
    table |= {"target_rate": 0.2} | ({} if algorithm == "sac" else {"final_epsilon": 0.02})
    changes = {
        "rollout": {"envs": 8, "steps": 20},
        "replay": REPLAY | dict(replay),
        algorithm: table,
    }
    with probes.probe_trainer(kind, ["a"], {"core": core}, algorithm=algorithm, **changes) as t:
        return [t.update() for _ in range(updates)]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("kind", "gamma", "value"),
    # Four steps in five of EndlessPay are worth 1 / (1 - gamma), and the first is worth 1 less.
    [(probes.EndlessPay, 0.8, 4.8), (probes.Countdown, 0.5, (1.75 + 1.5 + 1) / 3)],
)
def test_a_time_limit_is_not_death_and_a_termination_is(algorithm, kind, gamma, value):
    cold = {"initial_temperature": 1e-4} if algorithm == "sac" else {}
    lines = train_on(kind, algorithm, 35, gamma=gamma, **cold)
    assert np.mean([line["mean_value"] for line in lines[-5:]]) == pytest.approx(value, abs=0.1)


@pytest.mark.parametrize(
    ("algorithm", "core", "replay", "low", "high"),
    [
        ("dqn", "lstm", {}, 0.85, 1),
        ("sac", "lstm", {}, 0.85, 1),
        ("td3", "lstm", {}, 0.85, 1),
        ("dqn", "lstm", {"estimator": "retrace", "sampler": "prioritised"}, 0.85, 1),
        ("dqn", "none", {}, 0.3, 0.6),
    ],
)
def test_delayed_recall_needs_a_recurrent_core(algorithm, core, replay, low, high):
    sharp = {"sac": {"target_entropy": 0.3}, "td3": {"logit_cost": 0.003}}.get(algorithm, {})
    lines = train_on(
        probes.DelayedRecall, algorithm, 60, core, replay | {"sequence_length": 10}, **sharp
    )
    assert low <= np.mean([line["per_capita_return"] for line in lines[-8:]]) <= high


def test_the_warm_up_is_random_and_then_epsilon_falls():
    changes = {
        "replay": {"warmup_steps": 96},
        "dqn": {"exploration_steps": 64, "final_epsilon": 0.2},
    }
    with probes.probe_trainer(probes.Counter, algorithm="dqn", **changes) as trainer:
        lines = [trainer.update() for _ in range(7)]
        odds = np.exp(trainer.algorithm.replay["log_prob"][:, :56])
    assert [line["epsilon"] for line in lines] == pytest.approx([1, 1, 1, 1, 0.6, 0.2, 0.2])
    assert [line["gradient_steps"] for line in lines] == [0, 0, 2, 4, 6, 8, 10]
    assert odds[:, :32] == pytest.approx(0.5)
    assert np.unique(odds[:, 40:].round(4)) == pytest.approx([0.1, 0.9])


def test_td3s_actor_waits_and_the_target_network_trails():
    changes = {"replay": {"learn_every": 16}, "td3": {"target_rate": 0.25, "policy_delay": 2}}
    with probes.probe_trainer(probes.Counter, algorithm="td3", **changes) as trainer:
        states = [trainer.checkpoint()]
        for _ in range(3):
            trainer.update()
            states.append(trainer.checkpoint())

    def moves(name):
        return [
            not torch.equal(a.weights[name], b.weights[name]) for a, b in itertools.pairwise(states)
        ]

    assert moves("policy.weight") == [False, True, False]
    critic = "critics.twins.bias"
    assert moves(critic) == [True] * 3
    expected = 0.75 * states[0].weights[critic] + 0.25 * states[1].weights[critic]
    torch.testing.assert_close(states[1].learner["target_weights"][critic], expected)


@pytest.mark.parametrize(
    "changes",
    [
        {"algorithm": "sac", "network": {"sharing": "all"}, "replay": {"sampler": "prioritised"}},
        {"algorithm": "td3", "agents": 3, "replay": {"estimator": "retrace"}},
    ],
)
def test_any_number_of_workers_gives_the_same_bits(changes, monkeypatch):
    if changes["algorithm"] != "td3":
        monkeypatch.setattr(processes, "can_fork", lambda: False)
    assert same_run(*(srl.train(tiny_config(workers=n, steps=128, **changes)) for n in (1, 2)))


def test_stored_ids_keep_their_pixels_as_tiles_are_forgotten(monkeypatch):
    monkeypatch.setattr("substrates_rl.algorithms.off_policy.learner._FEW_TILES", 0)
    results = []
    for forgets in (False, True):
        config = tiny_config(ARENA, algorithm="dqn", replay={"capacity": 160})
        with Trainer(resolve(config)) as trainer:
            for _ in range(8):
                trainer.update()
                if forgets:
                    trainer._shared_tiles._forget_unused_tiles("RGB", trainer.algorithm.replay)
            tiles, ids = trainer.tiles["RGB"], trainer.algorithm.replay["RGB"]
            results.append((len(tiles), tiles[ids], trainer.parameters["weights"].copy()))
    assert results[1][0] < results[0][0]
    np.testing.assert_equal(results[0][1:], results[1][1:])


def test_the_fast_path_learns_what_the_plain_path_learns(monkeypatch):
    monkeypatch.setattr("substrates_rl.algorithms.off_policy.learner._FEW_TILES", 0)
    changes = []
    for fast in (True, False):
        with Trainer(resolve(tiny_config(algorithm="sac", network={"fast_path": fast}))) as trainer:
            before = trainer.parameters["weights"].copy()
            trainer.update()
            changes.append(trainer.parameters["weights"] - before)
    assert np.linalg.norm(changes[0] - changes[1]) < 0.01 * np.linalg.norm(changes[1])


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_run_resumes_with_a_new_replay_and_is_evaluated(algorithm, cli, short_episodes):
    plugins = {"reward": "prosocial", "network": {"core": f"{EXAMPLES}/my_core.py:Window"}}
    srl.train(
        tiny_config(algorithm=algorithm, steps=96, replay={"warmup_steps": 64}, **plugins), "run"
    )
    before, trust = load_checkpoint(Path("run")), ["--trust", EXAMPLES / "my_core.py"]
    Path("run/replay.npz").unlink()  # As after a kill.
    assert cli("train", "--resume", "--out", "run", "--steps", 128, *trust)[0] == 0
    torch.testing.assert_close(
        load_checkpoint(Path("run")).learner["target_weights"], before.learner["target_weights"]
    )
    Path("run/replay.npz").unlink()  # As after a kill.
    lines = srl.train(srl.Config(steps=192), "run", resume=True, trust=trust[1:]).metrics
    assert [line["gradient_steps"] for line in lines] == [0, 2, 4, 4, 4, 6]
    # An episode that is cut off adds a row for its last observation.
    assert [line["replay_steps"] for line in lines] == [32, 68, 104, 32, 32, 68]
    assert lines[-2]["epsilon"] < 1
    flags = ["--scenario", "self_play", "--episodes", 1, "--workers", 1, "--json", *trust]
    assert json.loads(cli("evaluate", "run", *flags)[1])["scenarios"][0]["episodes"] == 1


def test_a_saved_dqn_agent_is_greedy():
    run = srl.train(tiny_config(algorithm="dqn", dqn={"final_epsilon": 0}))
    policy, timestep = run.population.policies["agent_0"], srl.make(KITCHEN, seed=0).reset()
    first = timestep._replace(observation=timestep.observation[0])
    assert len({policy.step(first, policy.initial_state())[0] for _ in range(20)}) == 1


def test_plan_gives_the_replays_bytes(cli):
    plan = srl.plan(config := tiny_config(algorithm="sac"))
    with Trainer(resolve(config)) as trainer:
        memory, line = trainer.algorithm.replay.memory, trainer.update()
    planned = {b.name: b.bytes for b in plan.buffers if b.name.startswith("replay.")}
    assert planned == {f"replay.{name}": memory[name].nbytes for name in memory.specs}
    assert plan.gradient_steps_per_update == line["gradient_steps"]
    status, text, error = cli("plan", KITCHEN, "--algorithm", "dqn", "--replay-capacity", "10B")
    assert (status, "10,000,000,000 agent steps" in text, "replay.capacity = " in error) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algorithm dqn --epochs 3", "ppo.epochs belongs to ppo, and the algorithm is dqn"),
        ("--algorithm sac --ppo.gamma 0.9", "Set sac.gamma"),
        ("--algorithm sac --final-epsilon 0.1", "belongs to dqn"),
        ("--replay-capacity 1M", "--algorithm dqn or sac or td3"),
        ("--algorithm td3 --heads mappo", "heads belong to ppo"),
        ("--algorithm dqn --learn-every 100", "nearest that work: 64 or 128"),
        ("--algorithm dqn --n-steps 50", "cannot exceed"),
        ("--algorithm dqn --replay-capacity 10", "Take 576 or more"),
    ],
)
def test_a_setting_that_does_not_fit_the_algorithm_is_refused(flags, message, cli, tmp_path):
    status, _, error = cli("train", KITCHEN, *flags.split())
    assert (status, message in error, list(tmp_path.iterdir())) == (2, True, [])


def test_a_sweeps_short_keys_go_to_each_trials_algorithm():
    Path("s.toml").write_text(
        "[sweep.grid]\nalgorithm = ['ppo', 'SAC']\ngamma = [0.5]\nsequence_length = [8]"
    )
    ppo, sac = (trial.config for trial in read_sweep(Path("s.toml"))[1])
    assert (
        (ppo.ppo.gamma, ppo.ppo.sequence_length)
        == (sac.sac.gamma, sac.replay.sequence_length)
        == (0.5, 8)
    )
    assert not {"ppo", "dqn", "td3"} & set(sac.as_dict())


def test_a_stopped_run_resumes_with_its_replay():
    def stop(line):
        raise srl.StopTraining

    config = tiny_config(algorithm="dqn", replay={"warmup_steps": 64}, steps=96)
    srl.train(config, "run", callbacks=[stop])
    with (
        Trainer(resolve(config)) as first,
        Trainer(resolve(config), load_checkpoint(Path("run"))) as resumed,
    ):
        first.update()
        resumed.load_replay(Path("run"))
        old, new = first.algorithm.replay, resumed.algorithm.replay
        assert np.array_equal(first.tiles["RGB"][old["RGB"]], resumed.tiles["RGB"][new["RGB"]])
        assert all(
            np.array_equal(old[name], new[name]) for name in ("action", "state.0", "written")
        )
        # The last step has no next observation, so nothing may be learned from it.
        assert (new["playing"][:, :7].all(), new["playing"][:, 7].any()) == (True, False)
    lines = srl.train(config, "run", resume=True).metrics
    assert [(line["replay_steps"], line["gradient_steps"]) for line in lines] == [
        (32, 0),
        (64, 2),
        (96, 4),
    ]
    Path("run/replay.npz").write_bytes(Path("run/replay.npz").read_bytes()[:-50])
    with pytest.warns(UserWarning, match="replay starts empty"):
        assert srl.train({"steps": 128}, "run", resume=True).metrics[-1]["replay_steps"] == 32
