import random
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import substrates_rl as srl
from scenarios.seating import draw_policies
from substrates_rl.analysis.learning_curve import draw_learning_curve
from substrates_rl.networks.actor import RoutedActor
from substrates_rl.planning.resolve import resolve
from substrates_rl.players.seating import Seating
from substrates_rl.rollout.environments import Environments
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import KITCHEN, tiny_config, without_timings
from tests.training.test_learning import collect, train_on_own_rollout


def test_a_large_population_takes_turns_in_the_seats_of_its_roles():
    seating = Seating(("a", "b", "a", "b"), (0, 1, 2), agents=7)
    draws = np.array([seating.draw(seed) for seed in range(1000)])
    assert seating.agent_roles == tuple("abaabaa")
    assert (np.sort(draws)[:, -4:] == [-1, 0, 1, 2]).all()
    assert set(draws[:, [1, 4]].ravel()) == {-1, 1}
    np.testing.assert_allclose((draws >= 0).mean(0), [0.4, 0.5, 0.4, 0.4, 0.5, 0.4, 0.4], atol=0.05)


def test_steps_that_an_agent_sat_out_teach_it_nothing():
    results = []
    for junk in (0, 7):
        with probes.probe_trainer(probes.Counter, agents=5, rollout={"steps": 44}) as trainer:
            tiles, buffer = collect(trainer), trainer.buffer
            absent = ~buffer["playing"]
            assert (buffer["playing"].sum(0) == 2).all()
            for name in ("vector", "reward", "value", "log_prob"):
                buffer[name][absent] += junk
            results.append(train_on_own_rollout(trainer, tiles, range(5)))
    np.testing.assert_allclose(*results, atol=1e-6)


def test_every_agent_of_a_large_population_learns():
    changes = {"agents": 5, "rollout": {"envs": 8, "steps": 12}, "ppo": {"learning_rate": 0.02}}
    with probes.probe_trainer(probes.Counter, **changes) as trainer:
        lines = [trainer.update() for _ in range(30)]
    late = np.array([line["agent_returns"] for line in lines[-10:]], float)
    assert (np.nanmean(late, 0) > 3).all()  # 11 in seat 1, and nothing in seat 0.
    assert (lines[-1]["per_capita_return"] > 5, lines[-1]["agent_steps"]) == (True, 30 * 2 * 8 * 12)


def test_a_large_population_repeats_and_is_evaluated_and_drawn():
    config = tiny_config(
        agents=5, rollout={"steps": 40}, steps=1, substrate_options={"episode_length": 40}
    )
    alone, together = (srl.train(config.replace(workers=n)) for n in (1, 2))
    assert without_timings(alone.metrics) == without_timings(together.metrics)
    assert any(None in (line["agent_returns"] or ()) for line in alone.metrics)
    rows = srl.evaluate(alone, "self_play", episodes=3, workers=1).rows()
    assert len(rows) == 6
    assert {row["policy"] for row in rows} - {"agent_0", "agent_1"}
    assert draw_learning_curve(alone).exists()
    assert srl.report(alone).exists()


class Fixed(srl.NoopPolicy):
    def step(self, timestep, prev_state):
        assert timestep.observation["RGB"].shape == (40, 40, 3)
        return 3, None


class Watch(srl.Reward):
    def __call__(self, step):
        assert step.agents.tolist() == [-1, 0]
        return step.actions[::-1]


def test_a_policy_fills_a_training_seat_with_a_view_of_its_own():
    co_players = {"seats": [0], "policies": Fixed()}
    config = tiny_config(co_players=co_players, reward=Watch, observation={"sprite_size": 1})
    with Trainer(resolve(config)) as trainer:
        assert trainer.update()["agent_steps"] == 16
        assert trainer.buffer["reward"].tolist() == [[[3, 3]] * 8]


def test_a_frozen_run_fills_a_seat_and_the_run_stays_official(kitchen_run):
    run = srl.train(tiny_config(co_players={"seats": [1], "policies": f"run:{kitchen_run.path}"}))
    result = srl.evaluate(run, "self_play", episodes=1, workers=1)
    assert (result.official, [row["policy"] for row in result.rows()]) == (True, ["agent_0"] * 2)


def test_training_beside_official_bots_marks_the_run_and_its_heirs(bots):
    co_players = {"seats": [1], "policies": "coins__puppet_cooperator_0", "bots": str(bots)}
    with pytest.warns(UserWarning, match="unofficial"):
        run = srl.train(tiny_config("coins", co_players=co_players))
    heir = srl.train(tiny_config("coins", init_from=run))
    assert "TRAINED BESIDE OFFICIAL BOTS" in (heir.path / "config.toml").read_text()
    assert (
        "beside official bots" in srl.evaluate(heir, "self_play", episodes=1, workers=1).caveats[0]
    )
    assert "(trained with bots)" in srl.report(heir).read_text()


def test_runs_that_a_config_names_are_looked_for_beside_it():
    Path("own/old").mkdir(parents=True)
    Path("own/c.toml").write_text(
        'init_from = "old@5"\nco_players = {seats = [0], policies = "run:old"}'
    )
    config = srl.Config.load("own/c.toml")
    assert (config.init_from, config.co_players.policies) == ("own/old@5", ("run:own/old",))


def test_init_from_copies_weights_and_nothing_else(kitchen_run):
    config = tiny_config(
        init_from=kitchen_run, observation={"sprite_size": 1}, agents=3, heads="mappo"
    )
    with Trainer(resolve(config)) as trainer:
        start, origin = trainer.checkpoint(), load_checkpoint(kitchen_run.path)
    assert start.agent_steps == 0
    assert all(torch.equal(start.weights[name], w[[0, 1, 0]]) for name, w in origin.weights.items())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--agents 1", "cannot fill 2 seats"),
        ("--co-players-seats 2", "from 0 to 1"),
        ("--co-players-seats 0 1", "at least one"),
        ("--co-players-policies noop", "needs co_players.seats"),
        ("--co-players-seats 0 --co-players-policies nop", "did you mean 'noop'"),
        ("--init-from RUN --sprite-size 8 --encoder patch", "observation.sprite_size = 1"),
        ("--init-from RUN --sprite-size 1 --core gru", "do not fit at 'core."),
        ("--init-from RUN@1M", "only at 0, 64"),
        ("--init-from RUN@best", "--evaluate-steps"),
    ],
)
def test_bad_seatings_and_starts_are_refused_before_any_work(cli, kitchen_run, flags, message):
    status, _, error = cli("train", KITCHEN, *flags.replace("RUN", str(kitchen_run.path)).split())
    assert (status, message in error, Path("runs").exists()) == (2, True, False), error


def test_snapshots_and_the_best_by_self_play_are_kept_through_a_resume(cli):
    changes = {
        "snapshot_steps": 50,
        "evaluate_steps": 64,
        "evaluate_episodes": 1,
        "keep_checkpoints": 1,
    }
    srl.train(tiny_config("coins", steps=128, ppo={"learning_rate": 0.02}, **changes), "a@b")
    run = srl.train(srl.Config(steps=224), "a@b", resume=True)
    assert [srl.load_population(f"a@b@{step}").agent_steps for step in (50, "0.1k", 160)] == [
        64,
        128,
        160,
    ]
    scores = {
        line["agent_steps"]: line["self_play_return"]
        for line in run.metrics
        if "self_play_return" in line
    }
    assert (list(scores), len(set(scores.values())) > 1) == ([64, 128, 192, 224], True)
    assert srl.load_population("a@b@best").agent_steps == max(scores, key=scores.get)
    status, output, _ = cli(
        "evaluate", "a@b@50", "--scenario", "self_play", "--episodes", 1, "--json"
    )
    assert (
        status,
        '"agent_steps": 64' in output,
        len(list(Path("a@b/evaluations").iterdir())),
    ) == (0, True, 1)
    assert "no checkpoint at step 70" in cli("evaluate", "a@b@70")[2]


@pytest.mark.parametrize("change", ["trained on", "deleted", "moved"])
def test_a_resumed_run_meets_the_co_player_that_it_started_with(change):
    srl.train(tiny_config(ppo={"learning_rate": 0.1}), "partner")
    config = tiny_config(co_players={"seats": [1], "policies": "run:partner"}, steps=16)
    for name in ("undisturbed", "run"):
        srl.train(config, name)
    expected = srl.train(config.replace(steps=64), "undisturbed", resume=True).population.weights
    if change == "trained on":
        srl.train({"steps": 256}, "partner", resume=True)
    elif change == "deleted":
        shutil.rmtree("partner")
    else:
        Path("partner").rename("elsewhere")
        config = config.replace(co_players={"seats": [1], "policies": "run:elsewhere"})
    run = srl.train(config.replace(steps=64), "run", resume=True)
    assert torch.equal(run.population.weights, expected)


def test_resuming_beside_another_run_is_refused():
    for seed in (0, 1):
        srl.train(tiny_config(seed=seed), f"partner{seed}")
    srl.train(tiny_config(co_players={"seats": [1], "policies": "run:partner0"}), "run")
    with pytest.raises(srl.InputError, match="its weights are not those"):
        srl.train({"co_players": {"policies": "run:partner1"}}, "run", resume=True)


class OnGlobals(srl.NoopPolicy):
    def step(self, timestep, prev_state):
        return (random.randrange(8) + np.random.randint(8) + int(torch.randint(8, ()))) % 8, None


def test_a_co_players_global_draws_follow_the_runs_seed_and_leave_the_callers_alone():
    config = tiny_config(co_players={"seats": [1], "policies": OnGlobals()}, reward=PartnersAction)
    results = []
    for workers in (1, 2):
        random.seed(workers), np.random.seed(workers), torch.manual_seed(workers)
        results.append(srl.train(config.replace(workers=workers)).population.weights)
        assert random.random() == random.Random(workers).random()
    assert torch.equal(*results)


class PartnersAction(srl.Reward):
    def __call__(self, step):
        return step.actions[::-1]


def test_weights_say_how_often_each_entry_is_drawn(arena_run):
    co_players = {"seats": [7], "policies": [f"run:{arena_run.path}", "noop", "random"]}
    config = tiny_config(arena_run.config.substrate, co_players=co_players | {"weights": [1, 3, 0]})
    match = resolve(config).environments.match
    drawn = [
        draw_policies(match.scenario, match._focal_names, seed, match._weights)[7]
        for seed in range(2000)
    ]
    assert (drawn.count("noop") / 2000, drawn.count("random")) == (pytest.approx(0.75, abs=0.03), 0)
    assert len(set(drawn)) == 1 + 8
    with pytest.raises(srl.InputError, match="one number for each of the 3 policies"):
        tiny_config(co_players=co_players | {"weights": [1]})


def test_a_runs_agents_act_once_for_all_environments_and_as_they_would_alone(
    arena_run, monkeypatch
):
    co_players = {"seats": [6, 7], "policies": [f"run:{arena_run.path}"]}
    rollout = {"envs": 3, "episode_steps": 7}
    spec = resolve(
        tiny_config(arena_run.config.substrate, co_players=co_players, rollout=rollout)
    ).environments

    def play(envs):
        environments, actions = Environments(spec, envs, [0] * len(envs)), []
        for _ in range(16):
            environments.step(np.zeros((6, len(envs)), int))
            actions.append(environments.episodes.actions.copy())
            environments.restart(np.flatnonzero(~environments.episodes.running).tolist())
        return np.array(actions)

    alone = np.concatenate([play([env]) for env in range(3)], 1)
    calls, act = [], RoutedActor.act
    monkeypatch.setattr(RoutedActor, "act", lambda *args: calls.append(args[3].size) or act(*args))
    np.testing.assert_array_equal(play(range(3)), alone)
    assert (calls, len(np.unique(alone[..., 6:]))) == ([6] * 16, 8)
