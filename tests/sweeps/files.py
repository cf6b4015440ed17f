from pathlib import Path

from tests.helpers import KITCHEN

BASE = f"""
substrate = "{KITCHEN}"
steps = 64
[rollout]
envs = 2
steps = 8
[ppo]
sequence_length = 4
minibatches = 2
"""


def sweep_file(text, name="s.toml", steps=64):
    Path(name).write_text(BASE.replace("= 64", f"= {steps}") + text)
    return name
