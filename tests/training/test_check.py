from pathlib import Path

import pytest

import substrates_rl as srl
from tests import probes
from tests.helpers import EXAMPLES, KITCHEN, tiny_config
from tests.training.test_learning import LEARNING

WINDOW = f"{EXAMPLES}/my_core.py:Window"
CORE = """
import torch
class Mine(torch.nn.Module):
    def __init__(self, inputs, size):
        super().__init__()
        self.calls = 0
    def initial_state(self):
        return {start}
    def forward(self, x, state):
        self.calls += 1
        return {result}
"""


@pytest.mark.parametrize(
    "flags",
    [
        [],
        [
            "--core",
            WINDOW,
            "--core-options",
            "length=3",
            "--encoder",
            f"{EXAMPLES}/my_encoder.py:TwoStrides",
        ],
    ],
)
def test_sound_plugins_pass(cli, flags):
    status, output, error = cli("check", KITCHEN, *flags)
    assert (status, "log-probabilities equal" in output) == (0, True), error
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("start", "result", "message"),
    [
        ("0.5", "x, state", "initial_state(), a tree of tensors"),
        ("torch.zeros(1)", "x, {'a': state}", "-> (output, state)"),
        ("torch.zeros(1)", "x[:, None], state", "output [batch, features]"),
        ("torch.zeros(1)", "x, x", "a state like initial_state()"),
        ("torch.zeros(1)", "x + self.calls, state", "keep nothing in itself"),
        ("torch.zeros(1)", "x + torch.randn_like(x), state", "no random numbers"),
        ("torch.zeros(1)", "x - x.mean(0), state", "each row of a batch by itself"),
        ("torch.randn(1)", "x + state, state", "same initial_state() each time"),
        ("torch.zeros(1)", "x, state.missing", "(line 11): AttributeError"),
    ],
)
def test_a_core_that_breaks_the_contract_is_named(cli, start, result, message):
    Path("mine.py").write_text(CORE.format(start=start, result=result))
    status, _, error = cli("check", KITCHEN, "--core", "mine.py:Mine")
    assert (status, "mine.py:Mine" in error, message in error) == (2, True, True), error


def test_a_fault_that_shows_only_in_play_is_found_by_recomputing(cli):
    result = "x + (self.calls > 12) * self.calls, state"
    Path("mine.py").write_text(CORE.format(start="torch.zeros(1)", result=result))
    assert (
        "recomputed log-probabilities differ" in cli("check", KITCHEN, "--core", "mine.py:Mine")[2]
    )


def test_the_example_core_remembers():
    ppo = {"sequence_length": 5, "learning_rate": 0.003, "entropy_cost": 0.1, "epochs": 1}
    network = {"core": WINDOW, "core_options": {"length": 5}}
    with probes.probe_trainer(
        probes.DelayedRecall, "a", network, **LEARNING | {"ppo": ppo}
    ) as trainer:
        returns = [trainer.update()["per_capita_return"] for _ in range(150)]
    assert sum(returns[-10:]) / 10 > 0.85


def test_a_run_with_a_users_core_is_evaluated_once_its_file_is_trusted():
    run = srl.train(tiny_config(network={"core": WINDOW}))
    with pytest.raises(srl.InputError, match="--trust"):
        srl.load_population(run.path)
    result = srl.evaluate(str(run.path), "self_play", episodes=1, trust=EXAMPLES / "my_core.py")
    assert result.rows()[0]["steps"] == 1000
