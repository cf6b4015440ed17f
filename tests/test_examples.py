"""The scripts in examples/, run as a user runs them. Plug-ins are tested with their features."""

import runpy
import sys

import pytest

from tests.helpers import EXAMPLES


@pytest.mark.parametrize(
    ("script", "amount", "says"),
    [
        ("own_training.py", 2, "Return among random players:"),
        ("stable_baselines.py", 128, "Return beside a random player:"),
        ("supersuit_vector.py", 128, "Trained on 4 seats for 128 agent steps."),
    ],
)
def test_a_script(script, amount, says, monkeypatch, capsys, short_episodes):
    monkeypatch.setattr(sys, "argv", [script, str(amount)])
    runpy.run_path(str(EXAMPLES / script), run_name="__main__")
    assert says in capsys.readouterr().out
