import os
import subprocess
import sys
from pathlib import Path

import numpy as np

import substrates_rl as srl
from substrates_rl._util.nesting import merge
from substrates_rl.engine.events import EventKinds
from substrates_rl.players.episodes import Episodes

REPOSITORY = Path(__file__).parent.parent
EXAMPLES = REPOSITORY / "examples"
ARENA = "prisoners_dilemma_in_the_matrix__arena"
KITCHEN = "collaborative_cooking__cramped"
TINY_FLAGS = "--envs 2 --rollout-steps 8 --sequence-length 4 --minibatches 2 --workers 1".split()  # noqa: SIM905


def tiny_config(substrate=KITCHEN, **changes):
    values = {
        "substrate": substrate,
        "steps": 64,
        "workers": 1,
        "rollout": {"envs": 2, "steps": 8},
        "ppo": {"sequence_length": 4, "minibatches": 2},
    }
    if changes.get("algorithm") in ("dqn", "sac", "td3"):
        del values["ppo"]
        values["replay"] = {"capacity": 2000, "warmup_steps": 0, "learn_every": 8, "burn_in": 2}
        values["replay"] |= {"batch_sequences": 3, "sequence_length": 4, "n_steps": 3}
    return srl.Config(**merge(values, changes))


def without_timings(metrics):
    return [
        {k: v for k, v in line.items() if "second" not in k and k != "memory_bytes"}
        for line in metrics
    ]


def random_actions(substrate, steps, seats=None, seed=0):
    shape = (steps, seats or len(substrate.default_roles))
    return np.random.default_rng(seed).integers(len(substrate.action_set), size=shape)


def python(code, cwd=None, **environment):
    """Runs `code` in a fresh interpreter."""
    environment = {**os.environ, "PYTHONPATH": str(REPOSITORY), **environment}
    command = [sys.executable, "-c", code]
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)


def one_episode(substrate, roles=None, sprite_size=1, seed=0):
    """A batch of one, with no players seated, whose events have their details."""
    episodes = Episodes(
        substrate, roles or substrate.default_roles, [0], [sprite_size], EventKinds(True)
    )
    episodes.begin(0, seed)
    return episodes
