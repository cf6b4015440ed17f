import math
import runpy

import numpy as np
import pytest
import torch
from torch import nn

import substrates_rl as srl
from substrates_rl.algorithms.ppo_update import minibatch_inputs
from substrates_rl.planning.resolve import resolve
from substrates_rl.runs.checkpoint import load_checkpoint
from substrates_rl.training.trainer import Trainer
from tests import probes
from tests.helpers import EXAMPLES, python, tiny_config, without_timings
from tests.training.test_learning import LEARNING, collect, every_sequence

INFLUENCE = EXAMPLES / "social_influence.py"


class Secret(probes.ProbeLevel):
    """Pays seat 1's cue at every step. Only POSITION, which is privileged, shows it."""

    length, ending = 4, probes.Outcome.TRUNCATED

    def show(self, seat):
        return 1, 0, 0

    def reward(self, actions):
        return self.cues[1]

    def observe(self, key, seat):
        return (
            np.array([seat * self.cues[1]], float)
            if key == "POSITION"
            else super().observe(key, seat)
        )

    def observation_specs(self):
        return super().observation_specs() | {"POSITION": probes.ArraySpec((1,), np.dtype(float))}


@pytest.mark.parametrize(("heads", "low", "high"), [(["mappo"], 0, 0.1), ([], 0.4, 2)])
def test_a_centralised_critic_learns_values_that_the_agent_cannot_see(heads, low, high):
    ppo = {**LEARNING["ppo"], "gamma": 0.5, "scale_rewards": False, "learning_rate": 0.005}
    settings = LEARNING | {"ppo": ppo, "heads": heads}
    with probes.probe_trainer(Secret, network={"core": "none"}, **settings) as trainer:
        for _ in range(40):
            trainer.update()
        # Through the time limit, a cue of 1 is worth 2.
        assert low <= np.abs(trainer.buffer["value"] - 2 * trainer.buffer["reward"]).mean() <= high


class Echo(srl.Head):
    """Pays the next seat's action, and learns to predict the sum of what the seats are shown."""

    observe = ("INVENTORY",)

    def __init__(self, sizes, scale=1):
        super().__init__(sizes)
        self.scale, self.guess = scale, nn.Parameter(torch.zeros(()))

    def reward(self, steps):
        return self.scale * steps.actions[..., 1]

    def loss(self, steps):
        return (self.guess - steps.observations["INVENTORY"][..., 2].sum(-1)).square()


def test_a_head_adds_its_reward_and_its_loss_and_its_weights_are_kept():
    options = {
        "heads": [Echo],
        "head_options": {"Echo": {"scale": 10}},
        "ppo": {"learning_rate": 0.05},
    }
    with probes.probe_trainer(probes.Counter, "aaa", **options) as trainer:
        lines = [trainer.update() for _ in range(40)]
        seat, action = trainer.buffer["vector"][..., 2].astype(int), trainer.buffer["action"]
        by_seat = np.take_along_axis(action, seat.argsort(0), 0)
        bonus = 10 * np.take_along_axis(by_seat, (seat + 1) % 3, 0)
        assert (trainer.buffer["reward"] == seat * action + bonus).all()
        assert lines[-1]["Echo_reward_per_step"] == pytest.approx(bonus.mean())
        assert lines[0]["Echo_loss"] > 8 > 0.1 > lines[-1]["Echo_loss"]
        assert trainer.checkpoint().weights["heads.Echo.guess"].tolist() == pytest.approx(
            [3] * 3, abs=0.3
        )


class Spy(srl.Reward):
    observe = ("LAYER",)

    def __call__(self, step):
        return step.rewards + (step.observations["LAYER"] > 0).mean((1, 2, 3))


def test_privileged_data_of_rewards_and_heads_cannot_reach_the_policy():
    rollouts = []
    for plugins in ({}, {"reward": Spy, "heads": ["mappo", f"{INFLUENCE}:Influence"]}):
        with Trainer(resolve(tiny_config("coins", **plugins))) as trainer:
            tiles, network = collect(trainer), trainer.resolved.network
            batch, flat = every_sequence(trainer), torch.from_numpy(trainer.parameters["weights"])
        rollouts.append(
            {name: batch.fields[name] for name in ("RGB", "vector", "action", "log_prob")}
        )
    torch.testing.assert_close(*rollouts, rtol=0, atol=0)

    weights = network.layout.views(flat)
    before = network.bind(weights)(minibatch_inputs(network, batch, tiles), batch.state).logits
    poisoned = [
        batch.fields[name]
        for name in ("seen.POSITION", "seen.ORIENTATION", "others_features", "reward")
    ]
    for tensor in (*poisoned, *(w for name, w in weights.items() if name.startswith("heads."))):
        tensor.fill_(math.nan)
    after = network.bind(weights)(minibatch_inputs(network, batch, tiles), batch.state).logits
    assert torch.equal(before, after)


def test_such_a_run_is_recorded_and_official_and_plays_without_its_heads_file(cli):
    config = tiny_config(heads=["mappo", f"{INFLUENCE}:Influence"])
    alone, together = (srl.train(config.replace(workers=n)) for n in (1, 2))
    assert without_timings(alone.metrics) == without_timings(together.metrics)
    assert alone.metrics[0]["Influence_reward_per_step"] > 0
    result = srl.evaluate(str(alone.path), "self_play", episodes=1).as_dict()
    assert (result["official"], result["privileged_in_training"]) == (
        True,
        ["ORIENTATION", "POSITION"],
    )

    resume = ["train", "--resume", "--out", alone.path, "--steps", 96]
    assert f"--trust {INFLUENCE}" in cli(*resume)[2]
    before = load_checkpoint(alone.path).weights["heads.Influence.offset.weight"]
    assert cli(*resume, "--trust", INFLUENCE)[0] == 0
    moved = (load_checkpoint(alone.path).weights["heads.Influence.offset.weight"] - before).abs()
    assert 0 < moved.max() < 0.01


def test_influence_is_the_information_that_an_action_gives_about_the_next_ones():
    assert len(INFLUENCE.read_text().splitlines()) < 150
    torch.manual_seed(0)
    head = runpy.run_path(INFLUENCE)["Influence"](srl.Sizes(4, 2, 3, {}), weight=1)
    # The near player copies our action. The far one does too, but is out of reach.
    actor = torch.randint(2, (64, 8))
    positions = torch.tensor([[0.0, 0], [1, 1], [9, 0]]).expand(64, 8, 3, 2)
    actions = torch.stack([actor, actor.roll(1, 0), actor.roll(1, 0)], -1)
    zeros = torch.zeros(64, 8, 4)
    steps = srl.Steps(
        zeros, zeros[..., :2], actions, zeros[..., 0] > 0, zeros, {"POSITION": positions}
    )
    optimiser = torch.optim.Adam(head.parameters(), 0.03)
    for _ in range(40):
        optimiser.zero_grad()
        head.loss(steps).mean().backward()
        optimiser.step()
    torch.testing.assert_close(
        head.reward(steps), torch.full((64, 8), math.log(2)), atol=0.01, rtol=0
    )


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({}, "Mine must define one or more of loss, reward, value"),
        (
            {"loss": lambda self, steps: steps.features.sum()},
            r"Mine: loss must give a tensor \[time, batch\]",
        ),
        (
            {"value": lambda self, steps: steps.missing},
            r"Mine could not run value\(steps\).*missing",
        ),
        ({"loss": None, "observe": ["WORLD.RGB"]}, "WORLD.RGB has more"),
    ],
)
def test_a_head_that_breaks_the_contract_is_told_how(members, message):
    with pytest.raises(srl.InputError, match=message):
        resolve(tiny_config(heads=[type("Mine", (srl.Head,), members)]))


def test_classes_from_a_script_reach_fresh_workers_and_are_trusted_as_classes(tmp_path):
    define = (
        "import threading, substrates_rl as srl; from tests.helpers import tiny_config\n"
        "from substrates_rl.networks.cores import GRU\n"
        "class Mine(GRU): pass\n"
    )
    code = (
        "threading.Thread(target=threading.Event().wait, daemon=True).start()  # So no fork.\n"
        "srl.train(tiny_config(workers=2, network={'core': Mine}), 'run').population"
    )
    result = python(define + code, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    with pytest.raises(srl.InputError, match=r"trust=\[Mine\]"):
        srl.load_population("run")
    scope = {}
    exec(define, scope)
    assert len(srl.load_population("run", trust=[scope["Mine"]])) == 2
