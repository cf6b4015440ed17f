import dataclasses

import numpy as np
import pytest

import substrates_rl as srl
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.events import Event
from substrates_rl.planning.resolve import resolve
from substrates_rl.rewards.events import EventBonus
from substrates_rl.rewards.social import InequityAversion, Prosocial, Reciprocity
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import EXAMPLES, TINY_FLAGS, tiny_config


def step(rewards, agents, events=()):
    events, actions = [Event(*event) for event in events], np.zeros(len(agents))
    return srl.Transition(np.array(rewards, float), actions, events, {}, np.array(agents))


def test_the_prosocial_mix_follows_each_agent_to_its_seat():
    assert Prosocial(3, [0, 0.5, 1])(step([6, 0, 0], agents=[1, 2, 0])).tolist() == [4, 2, 0]


def test_among_earners_the_others_get_nothing():
    assert Prosocial(3, 0.5, "earners")(step([5, 0, 1], [0, 1, 2])).tolist() == [4, 0, 2]


def test_a_fading_bonus_shrinks_for_each_seat_apart_until_the_episode_ends():
    reward = EventBonus(2, {"zap": {"source": -1}, "world.dawn": 10}, {"claim": 8}, decay=0.5)
    for _ in range(2):
        reward.reset()
        events = [("claim", 0), ("claim", 0), ("zap.source", 1), ("zap.target", 0)]
        assert reward(step([1, 0], [0, 1], events)).tolist() == [13, -1]
        events = [("claim", 0), ("claim", 1), ("world.dawn", None)]
        assert reward(step([0, 0], [0, 1], events)).tolist() == [12, 18]


def test_inequity_aversion_equals_its_formula():
    reward, smoothed = InequityAversion(4, envy=[1, 2, 3, 4], guilt=0.5, decay=0.9), np.zeros(4)
    reward.reset()
    random = np.random.default_rng(0)
    for rewards in random.normal(size=(30, 4)) * (random.random((30, 1)) < 0.4):
        smoothed = 0.9 * smoothed + rewards
        expected = [
            rewards[i]
            - sum((4 - i) * max(e - mine, 0) + 0.5 * max(mine - e, 0) for e in smoothed) / 3
            for i, mine in enumerate(smoothed)
        ]
        np.testing.assert_allclose(reward(step(rewards, [3, 2, 1, 0])), expected)
    reward.reset()
    assert not reward(step([0] * 4, [0, 1, 2, 3])).any()


def test_a_reciprocator_is_kind_until_harmed_and_again_once_that_has_faded():
    reward, theft, revenge = (
        Reciprocity(3, 0.25, 1, patience=0.3, decay=0.5),
        [1, -2, 0],
        [-2, 1, 0],
    )
    calm = [0.25, -1.25, 0]
    for _ in range(2):
        reward.reset()
        steps = [[1, 0, 0], theft, [0, 0, 0], revenge, [4, 4, 0], theft]
        paid = [reward(step(rewards, [0, 1, 2])).tolist() for rewards in steps]
        assert paid == [[0.75, 0, 0], calm, [0] * 3, [-1.25, 3, 0], [0, 4, 0], calm]


def test_a_reciprocator_is_not_angry_in_its_period_of_grace():
    reward = Reciprocity(2, kindness=0.5, grace=0.25)
    reward.reset()
    reward(step([-2, 1], [0, 1]))
    late = [dataclasses.replace(step([1, -2], [0, 1]), share_done=share) for share in (0.2, 0.25)]
    assert [reward(late_step)[0] for late_step in late] == [-0.5, 1]


class Progress(srl.Reward):
    def __call__(self, step):
        return np.full(len(step.rewards), step.share_done)


def test_a_reward_is_told_the_share_of_the_budget_that_is_used():
    with probes.probe_trainer(probes.Counter, reward=Progress, steps=256) as trainer:
        for _ in range(3):
            used = trainer.agent_steps / 256
            trainer.update()
            assert (trainer.buffer["reward"] == used).all()
    assert used > 0


@pytest.mark.parametrize("options", [{"kindness": [0, 2]}, {"patience": 3}, {"decay": -1}])
def test_reciprocity_refuses_shares_outside_0_to_1(options):
    with pytest.raises(srl.InputError, match=f"the {min(options)} of reciprocity must be from 0"):
        Reciprocity(2, **options)


class Clock(srl.Reward):
    """Pays the agent's number, and a hundred for each step that its episode has had."""

    def reset(self):
        self.steps = 0

    def __call__(self, step):
        self.steps += 1
        assert (step.rewards == np.arange(3) * step.actions).all()
        step.rewards[:] = -1  # This must reach neither scores nor observations.
        return step.agents + 100 * self.steps


def test_training_takes_the_rewards_and_the_metrics_keep_both():
    with probes.probe_trainer(
        probes.Counter, "aaa", reward=Clock, rollout={"steps": 44}
    ) as trainer:
        line, buffer = trainer.update(), trainer.buffer
    time, _, seat = np.moveaxis(buffer["vector"], -1, 0)
    assert (buffer["reward"] == np.arange(3)[:, None, None] + 100 * (time + 1)).all()
    assert line["training_return"] == 11 + 100 * 66
    assert line["per_capita_return"] == pytest.approx(11 * (seat * buffer["action"]).mean())
    assert line["reward_per_step"] == pytest.approx(line["per_capita_return"] / 11)


def test_the_example_fines_the_zaps_that_the_metrics_count():
    source = EXAMPLES / "my_reward.py"
    assert len(source.read_text().splitlines()) < 30
    substrate = load_substrate("commons_harvest__open")
    short = type(substrate)(substrate.name, substrate.root)
    short.settings(short.default_roles, 0)["maxEpisodeLengthFrames"] = "64"
    config = tiny_config(
        reward=f"{source}:ZapFine", reward_options={"fine": 2}, rollout={"steps": 64}
    )
    with Trainer(resolve(config, short)) as trainer:
        line, fined = trainer.update(), trainer.buffer["reward"] < 0
    assert line["events"]["zap.source"] == pytest.approx(fined.sum() / 14)
    assert line["events"]["zap.source"] > 0
    assert line["events"]["edible_consumed"] == pytest.approx(line["per_capita_return"])
    assert line["training_return"] <= line["per_capita_return"] - 2 * line["events"]["zap.source"]
    assert 0 < line["equality"] < 1
    assert set(line["events"]) <= substrate.event_names()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--reward prosocal", "did you mean 'prosocial'"),
        ("--reward prosocial --reward-options mixx=1", "did you mean 'mix'"),
        ("--reward prosocial --reward-options mix=2", "from 0 to 1"),
        ("--reward prosocial --reward-options mix=[0,1,1]", "each of 2 agents"),
        ("--reward prosocial --reward-options mix", "KEY=VALUE"),
        ("--reward prosocial --reward-options among=us", "all or earners"),
        ("--reward event_bonus", "give a bonus"),
        ("--reward event_bonus --reward-options bonus=1", "numbers for events"),
        ("--reward event_bonus --reward-options fading.coin_consumed=high", "numbers for events"),
        ("--reward event_bonus --reward-options bonus.coin=1", "did you mean 'coin_consumed'"),
        ("--reward event_bonus --reward-options bonus.zap=1", "did you mean 'zap.source'"),
        ("--reward event_bonus --reward-options bonus.coin_consumed=1 decay=2", "from 0 to 1"),
        ("--reward-options mix=1", "needs a reward"),
        ("--reward mine.py:Scalar", "mine.py:Scalar must give a finite reward for each of 2 seats"),
        (
            "--reward mine.py:Raises",
            "mine.py:Raises could not be called with a step (line 5): Zero",
        ),
        ("--reward mine.py:Blind", "did you mean 'POSITION'"),
    ],
)
def test_a_bad_reward_is_explained(cli, tmp_path, flags, message):
    (tmp_path / "mine.py").write_text(
        "import substrates_rl as srl\nclass Scalar(srl.Reward):\n def __call__(s, t): return 1\n"
        "class Raises(srl.Reward):\n def __call__(s, t): return 1 / 0\n"
        "class Blind(srl.Reward): observe = ['POSITON']"
    )
    status, _, error = cli("train", "coins", *TINY_FLAGS, "--steps", 1, *flags.split())
    assert (status, message in error) == (2, True), error


def test_the_environments_expose_events():
    env, parallel = (
        srl.make("commons_harvest__open", seed=0),
        srl.parallel_env("commons_harvest__open", seed=0),
    )
    env.reset(), parallel.reset()
    eaten = 0
    for actions in np.random.default_rng(0).integers(7, size=(60, 7)):
        rewards = env.step(actions).reward
        *_, infos = parallel.step(dict(zip(parallel.agents, actions, strict=True)))
        assert [info["events"] for info in infos.values()] == env.events()
        assert [events.get("edible_consumed", 0) for events in env.events()] == rewards
        eaten += sum(rewards)
    assert eaten > 0
