import shutil

import numpy as np
import pytest
import torch

import substrates_rl as srl
from substrates_rl.config.schedule import Progress
from substrates_rl.leagues.diverse.hook import Switcher
from substrates_rl.leagues.partners import SwitchRule
from substrates_rl.leagues.spec import WEIGHTS
from substrates_rl.networks.network import Inputs
from substrates_rl.planning.resolve import resolve
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.runs.metrics_log import read_metrics
from substrates_rl.runtime import processes
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import ARENA, EXAMPLES, KITCHEN, python, tiny_config, without_timings

QUICK = {"snapshot_steps": 64, "pool_size": 3}
COMMONS = "commons_harvest__open"
ORCHARD = "WWWWWW\nWAAAAW\nWAQQAW\nWAPPAW\nWWWWWW\n"  # Quick to build, and to be paid in.


def league_config(substrate=COMMONS, league="hardest", **changes):
    diverse = {"partner_steps": 128, "partners": 6, "advice": 0.5}
    options = QUICK | ({} if league == "past" else diverse)
    values = {"steps": 640, "rollout": {"envs": 4, "episode_steps": 10}, "league_options": options}
    values |= {"players": 2, "map": ORCHARD} if substrate == COMMONS else {}
    return tiny_config(substrate, league=league, **values | changes)


def probe_league(kind=probes.Counter, league="past", roles=("default",) * 2, **changes):
    options = QUICK | changes.pop("league_options", {})
    values = {"rollout": {"envs": 8, "steps": 12}} | changes
    return probes.probe_trainer(kind, roles, league=league, league_options=options, **values)


def logits(network, weights, vector, preferences=None):
    """For one row of weights, at an episode's first step."""
    observations = {"vector": torch.tensor(vector, dtype=torch.float32).view(1, 1, 1, -1)}
    if preferences is not None:
        observations["conditioning"] = torch.tensor(preferences).float().view(1, 1, 1, -1)
    first = torch.ones(1, 1, 1, dtype=torch.bool)
    forward = network.bind(network.layout.views(torch.tensor(weights)[None]))
    with torch.no_grad():
        outputs = forward(
            Inputs(observations, {}, first.long(), first), network.initial_state(1, 1)
        )
    return outputs.logits.view(-1).log_softmax(0).numpy()


class Oldest(srl.League):
    """The first seat learns, and the oldest snapshot fills the others."""

    def draw(self, partners, generator):
        past = [partner for partner in partners if partner.kind == "past"]
        return [None, *[past[0] if past else partners[0]] * (len(self.roles) - 1)]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"substrate": ARENA, "network": {"sharing": "role"}, "steps": 1536, "agents": 9},
        {"league": "past", "network": {"core": "gru"}, "reward": "prosocial"},
        {"league": "past", "algorithm": "dqn"},
    ],
    ids=["hardest", "shared", "gru", "dqn"],
)
def test_a_league_repeats_with_any_number_of_workers(changes, monkeypatch):
    workers = 3 if changes else 2
    if workers == 2:
        monkeypatch.setattr(processes, "can_fork", lambda: False)
    alone, together = (srl.train(league_config(**changes, workers=n)) for n in (1, workers))
    assert without_timings(alone.metrics) == without_timings(together.metrics)
    assert torch.equal(alone.population.weights, together.population.weights)
    assert any(line["reward_per_step"] for line in alone.metrics) or "agents" in changes
    assert min(line["learning_share"] for line in alone.metrics) < 0.9
    assert len({name for line in alone.metrics for name in line["partner_returns"]}) > 2


def test_a_partner_acts_with_its_frozen_weights_in_its_role_and_an_idle_one_does_nothing():
    changes = {"ppo": {"learning_rate": 0.03}, "league_options": {"snapshot_steps": 192}}
    with probe_league(league=Oldest, roles=("a", "b"), **changes) as trainer:
        assert trainer.update()["partner_returns"] == {"idle": 0}
        assert not trainer.buffer["reward"][1].any()  # Seat 1 is paid for any other action.
        trainer.parameters["weights"][1] += np.random.default_rng(0).normal(
            0, 0.1, trainer.parameters["weights"].shape[1]
        )
        frozen = trainer.parameters["weights"][1].copy()
        trainer.update()
        trainer.parameters["weights"][1] = 0
        trainer.update(), trainer.update()
        buffer, network = trainer.buffer, trainer.resolved.network
        assert buffer["playing"][0].all()
        assert not buffer["playing"][1].any()
        for time, env in zip(*np.nonzero(buffer["first"][1]), strict=True):
            expected = logits(network, frozen, buffer["vector"][1, time, env])
            action = buffer["action"][1, time, env]
            assert buffer["log_prob"][1, time, env] == pytest.approx(expected[action], abs=1e-5)


@pytest.mark.parametrize("sharing", ["none", "all"])
def test_partners_steps_teach_nothing_and_every_other_step_is_learned_from(sharing):
    from tests.training.test_learning import train_on_own_rollout

    def learned(change):
        with probe_league(roles=["default"] * 3, network={"sharing": sharing}) as trainer:
            trainer.update()
            buffer = trainer.buffer
            assert 0.3 < buffer["playing"].mean() < 0.9
            change(buffer)
            return train_on_own_rollout(trainer, trainer.tiles, range(3))

    def add_junk(buffer):
        for name in ("vector", "reward", "value", "log_prob"):
            buffer[name][~buffer["playing"]] += 7

    np.testing.assert_allclose(learned(add_junk), learned(lambda buffer: None), atol=1e-6)
    with probe_league(roles=["default"] * 3, network={"sharing": sharing}) as trainer:
        trainer.update()
        learner = trainer.algorithm.learner(None, range(3))
        played = np.flatnonzero(trainer.buffer.played_sequences())
        one_epoch = learner._orders(0)[:2].ravel()
        assert set(played) <= set(one_epoch)
        assert len(set(one_epoch)) == len(one_epoch)
        assert sharing == "none" or len(one_epoch) < len(played) + 3 * 2


def test_the_pool_is_bounded_spans_the_run_and_is_in_the_plan():
    with probe_league(league_options={"pool_size": 4, "snapshot_steps": 192}) as trainer:
        for _ in range(60):
            trainer.update()
            past = [
                partner for partner in trainer.partners.view().partners if partner.kind == "past"
            ]
            assert len({partner.slot for partner in past}) == len(past) <= 4
        shares = np.array([partner.agent_steps for partner in past]) / trainer.agent_steps
        assert np.diff([0, *shares, 1]).max() < 0.4
    plan = srl.plan(league_config(league="past"))
    [pool] = [buffer for buffer in plan.buffers if buffer.name == "league.pool"]
    assert pool.shape[0] == 2 + 3 + 2  # The learners, the snapshots, and the spare slots.
    assert pool.bytes >= 4 * 7 * plan.parameters


def test_a_slot_is_not_overwritten_while_an_episode_uses_it():
    with probe_league() as trainer:
        trainer.update()
        pool = trainer.partners
        pool.grow(Progress(100), ())
        rows = trainer.resolved.league.rows(0)
        before = pool.memory[WEIGHTS][rows].copy()
        pool.memory[WEIGHTS][:2] += 1
        for step in range(1, 20):
            pool.grow(Progress(1000 * step), {0})
        assert 0 not in {partner.slot for partner in pool.view().partners}
        np.testing.assert_array_equal(pool.memory[WEIGHTS][rows], before)


def cooperation_of_partners(first_orientation, updates):
    """By orientation, at the first step of the prisoner's dilemma."""
    options = {"partner_steps": updates * 512, "first_orientation": first_orientation}
    changes = {
        "network": {"sharing": "all", "core": "none"},
        "rollout": {"envs": 16, "steps": 16},
        "ppo": {"learning_rate": 0.01, "gamma": 0.5, "entropy_cost": 0.12},
        "league_options": options | {"snapshot_steps": 10_000},
    }
    with probe_league(probes.PrisonersDilemma, "diverse", **changes) as trainer:
        lines = [trainer.update() for _ in range(updates + 3)]
        assert [line["trains_partners"] for line in lines] == [True] * (updates + 1) + [False] * 2
        assert lines[-3]["learning_share"] == 1 > lines[-1]["learning_share"]
        diverse = [
            partner for partner in trainer.partners.view().partners if partner.kind == "diverse"
        ]
        answers = trainer.partners.view().best_responses.values()
        assert first_orientation or max(answer[0] for answer in answers) <= 0
        reciprocators = [partner.name for partner in diverse if partner.conduct.patience]
        assert (
            first_orientation or np.mean([": 60°, after" in name for name in reciprocators]) > 0.9
        )
        row = trainer.resolved.league.row(diverse[0].slot, "default")
        played = trainer.resolved.network, trainer.partners.memory[WEIGHTS][row], [1, 0, 0]
        return {
            angle: np.exp(logits(*played, [(angle - first_orientation) / 90] + [0] * 23)[0])
            for angle in {90 * partner.conduct.first[0] for partner in diverse}
        }


def test_one_network_learns_selfish_and_kind_partners():
    cooperates = cooperation_of_partners(first_orientation=0, updates=60)
    assert max(cooperates[-45], cooperates[0]) < 0.2 < 0.8 < cooperates[60]


def test_a_learner_beside_a_diverse_partner_is_advised_by_the_best_response():
    options = {"partner_steps": 512, "first_orientation": 0, "advice": 0.5, "self_play": 0.5}
    changes = {"network": {"sharing": "all", "core": "none"}, "league_options": options}
    changes |= {"rollout": {"envs": 16, "steps": 16}, "steps": 10**6}
    ppo = {"learning_rate": 1e-12, "epochs": 1, "minibatches": 1}
    with probe_league(probes.PrisonersDilemma, "diverse", ppo=ppo, **changes) as trainer:
        assert [trainer.update()["advice_loss"] for _ in range(2)] == [0, 0]
        view, network, buffer = trainer.partners.view(), trainer.resolved.network, trainer.buffer
        slot = next(partner.slot for partner in view.partners if partner.conduct)
        weights = trainer.partners.memory[WEIGHTS][trainer.resolved.league.row(slot, "default")]
        weights += np.random.default_rng(0).normal(0, 0.1, weights.shape)
        line = [trainer.update() for _ in range(2)][-1]
        is_advised = buffer["advice"].any(-1)
        assert 0.1 < is_advised.sum() / buffer["playing"].sum() < 0.6
        assert (buffer["playing"] & ~buffer["playing"][::-1])[is_advised].all()
        assert buffer["first"].any() and not is_advised[buffer["first"]].any()
        responses = {round(other[0], 3): answer for other, answer in view.best_responses.items()}
        for agent, env in zip(*np.nonzero(is_advised[:, 0]), strict=True):
            response = responses[round(float(buffer["conditioning"][1 - agent, 0, env, 0]), 3)]
            expected = 0.5 * np.exp(logits(network, weights, [1, 0, 0], response))
            np.testing.assert_allclose(buffer["advice"][agent, 0, env], expected, atol=1e-5)
        # The learner is still close to uniform over its two actions.
        shares = [flags[buffer["playing"][n]].mean() for n, flags in enumerate(is_advised)]
        assert line["advice_loss"] == pytest.approx(0.5 * np.log(2) * np.mean(shares), rel=0.2)


def test_the_learner_starts_as_the_partner_with_the_first_orientation():
    assert cooperation_of_partners(first_orientation=60, updates=20)[60] > 0.8


@pytest.mark.parametrize(
    ("payoffs", "origin"), [([[1, -1], [2, 0]], 2 / 3), ([[0, -1], [1, 0]], 0)]
)
def test_everyone_starts_kind_unless_the_game_is_zero_sum(payoffs, origin):
    game = type("Game", (probes.PrisonersDilemma,), {"PAYOFFS": np.array(payoffs, float)})
    with probe_league(game, "diverse", league_options={"partner_steps": 10**6}) as trainer:
        for _ in range(4):
            trainer.update()
        assert trainer.partners.view().origin == pytest.approx(origin)
        assert not trainer.buffer["conditioning"].any()


def test_the_learners_rewards_are_scaled_without_the_partners_bonuses():
    options = {"partner_steps": 10 * 192}
    with probe_league(probes.PrisonersDilemma, "diverse", league_options=options) as trainer:
        counts = []
        while trainer.update()["trains_partners"]:
            counts.append(trainer.algorithm.reward_scale.return_sums[0, 0])
        assert counts[-2:] == [10 * 96, 192 + 96]


def test_the_critic_is_given_the_others_preferences_in_acting_and_in_learning_alike():
    options = {"partner_steps": 1, "self_play": 0, "first_orientation": 0}
    ppo = {"learning_rate": 1e-12, "epochs": 1, "minibatches": 1}
    with probe_league(league="diverse", league_options=options, ppo=ppo) as trainer:
        views = trainer.resolved.network.layout.views(
            torch.from_numpy(trainer.parameters["weights"])
        )
        for name in ("value.weight", "league.critic.weight"):
            views[name].zero_()
        views["league.critic.bias"][:, 0] = 3
        line = [trainer.update() for _ in range(4)][-1]
        buffer, playing = trainer.buffer, trainer.buffer["playing"]
        angles = buffer["conditioning"][::-1, ..., 0][playing]
        assert len(set(angles)) > 2
        np.testing.assert_allclose(buffer["value"][playing], 3 * angles, atol=1e-5)
        errors = [np.square(buffer["value"] - buffer["target"])[a][playing[a]] for a in (0, 1)]
        assert line["value_loss"] == pytest.approx(np.mean([x.mean() for x in errors]) / 2, 1e-3)


def test_the_prediction_loss_waits_for_frozen_partners_and_liked_events_are_counted():
    options = {"partner_steps": 4 * 1024, "tastes": 1}
    rollout = {"envs": 2, "steps": 64, "episode_steps": 128}
    lines = srl.train(
        league_config(ARENA, "diverse", league_options=options, rollout=rollout, steps=8 * 1024)
    ).metrics
    assert not any(line["prediction_loss"] for line in lines if line["trains_partners"])
    assert lines[-1]["prediction_loss"] > 0
    shares = [line["liked_share"] for line in lines]
    assert shares[0] is shares[-1] is None
    assert any(0 < share < 1 for share in shares if share)


def test_a_saved_agent_plays_as_the_learner_with_no_preferences():
    run = srl.train(league_config(KITCHEN))
    saved, plain = load_checkpoint(run.path), run.population.network
    assert saved.weights["league.preferences"].any()
    assert not any(name.startswith("league.") for name in plain.layout.shapes)
    assert srl.evaluate(run, "self_play", episodes=1, workers=1).official


@pytest.mark.parametrize(
    ("conduct", "harms", "angry"),
    [
        ({"switch_step": 4}, [1], [4, 5, 6, 7, 8, 9]),
        ({"patience": 2}, [1, 6], [6, 7, 8, 9]),
        ({"patience": 1, "grudge": 3}, [1, 2, 8], [1, 2, 3, 8, 9]),
    ],
)
def test_a_partner_switches_on_a_timer_or_after_harm(conduct, harms, angry):
    switcher = Switcher(SwitchRule((0,), (1,), **conduct))
    assert [step for step in range(10) if switcher.preferences(step, step in harms)[0]] == angry


def test_a_reciprocator_in_play_turns_on_the_step_after_it_is_exploited():
    options = {"reciprocators": 1, "partner_steps": 1, "first_orientation": 0}
    changes = {"league_options": options, "rollout": {"envs": 32, "steps": 16}, "steps": 10**6}
    with probe_league(probes.PrisonersDilemma, "diverse", **changes) as trainer:
        for _ in range(4):
            trainer.update()
        angles, actions = trainer.buffer["conditioning"][..., 0], trainer.buffer["action"]
        turns = (np.diff(angles, axis=1) != 0) & ~trainer.buffer["first"][:, 1:]
        exploited = (actions == 0) & (actions[::-1] == 1)
        assert turns.sum() > 10
        assert exploited[:, :-1][turns].all()
        np.testing.assert_array_equal(
            trainer.buffer["others_preferences"][..., 0].round(4), angles[::-1].round(4)
        )


KILLED = """
import os
import substrates_rl as srl
from tests.leagues.test_training import league_config

def kill(line):
    if line["update"] == 8:
        os.kill(os.getpid(), 9)

srl.train(league_config(checkpoint_seconds=0, workers=2), "run", callbacks=[kill])
"""


def test_a_killed_run_resumes_with_its_pool():
    assert python(KILLED).returncode == -9
    before = load_checkpoint(srl.load_population("run").path).learner["league"]
    assert not before["trains_partners"]
    shutil.copytree("run", "copy")
    run = srl.train({"steps": 1280}, "run", resume=True)
    copy = srl.train({"steps": 1280, "workers": 1}, "copy", resume=True)
    assert without_timings(run.metrics) == without_timings(copy.metrics)
    assert [line["update"] for line in read_metrics(run.path)] == list(range(1, 21))
    after = load_checkpoint(run.path).learner["league"]
    old, new = ([p for p in pool["partners"] if p["kind"] == "diverse"] for pool in (before, after))
    assert [p["conduct"] for p in old] == [p["conduct"] for p in new]
    assert torch.equal(before["weights"][old[0]["slot"]], after["weights"][new[0]["slot"]])
    counts = [sum(p["minority"]["episodes"] for p in partners) for partners in (old, new)]
    assert 0 < counts[0] < counts[1]


def test_the_example_trains_from_flags_beside_co_players_and_is_reported(cli):
    flags = ["--league", f"{EXAMPLES}/my_league.py:Recent", "--league-options", "power=2"]
    flags += ["snapshot_steps=0.1k", "--co-players-seats", "7", "--episode-steps", "8"]
    flags += "--envs 2 --rollout-steps 8 --sequence-length 4 --steps 1k --workers 2".split()  # noqa: SIM905
    assert "draws are valid" in cli("check", ARENA, *flags)[1]
    assert cli("train", ARENA, *flags, "--out", "run")[0] == 0
    names = {
        name
        for line in read_metrics(srl.load_population("run").path)
        for name in line["partner_returns"]
    }
    assert {name.split()[0] for name in names} == {"self", "past"}
    page = srl.report("run")
    assert "<h3>Partners</h3>" in page.read_text()
    assert "past " in (page.parent / "report_files" / "partners.csv").read_text()


class NobodyLearns(srl.League):
    def draw(self, partners, generator):
        return [partners[0]] * len(self.roles)


class Counts(srl.League):
    calls = 0

    def draw(self, partners, generator):
        self.calls += 1
        return [None, partners[self.calls % 2]]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"league": "divers"}, "did you mean 'diverse'"),
        ({"league_options": {"idle": 1}}, "league_options needs a league"),
        ({"league": "past", "league_options": {"pool_sise": 3}}, "league_options.pool_size"),
        ({"league": "past", "league_options": {"self_play": 2}}, "league_options.self_play = 2"),
        ({"league": "past", "co_players": {"seats": [1]}}, "two or more of the population's seats"),
        ({"league": "diverse", "network": {"mlp": []}}, "network.mlp"),
        ({"league": NobodyLearns}, "None at least once"),
        ({"league": Counts}, "same partners for the same arguments"),
    ],
)
def test_bad_leagues_are_refused(changes, message):
    with pytest.raises(srl.InputError, match=message):
        srl.check(tiny_config("coins", **changes))


def test_a_league_and_a_teacher_share_the_seats_and_both_advise():
    options = {"partners": 4, "partner_steps": 300, "advice": 1, "self_play": 0}
    config = tiny_config(
        "collaborative_cooking__crowded",
        network={"encoder": "cells", "sharing": "all"},
        rollout={"episode_steps": 8},
        teaching={"cost": 2, "final_cost": 2, "partners": 0.5},
        league="diverse",
        league_options=options,
        steps=10_000,
    )
    with Trainer(resolve(config)) as trainer:
        lines, buffer = [trainer.update() for _ in range(8)], trainer.buffer
        playing, is_advised = buffer["playing"], buffer["advice"].sum(-1) > 0
        assert playing.any(0).all()
        assert (is_advised & ~playing).any()  # The teacher's own seats.
        assert (~is_advised & ~playing).any()  # The league's partners'.
        np.testing.assert_allclose(buffer["advice"].sum(-1)[is_advised], 2, rtol=1e-6)
    assert (lines[0]["trains_partners"], lines[-1]["trains_partners"]) == (True, False)
    assert lines[-1]["advice_loss"] > 0 and lines[-1]["learning_share"] < 0.9
