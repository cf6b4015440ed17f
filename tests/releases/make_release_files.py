"""Records what a release stores, for the tests beside this file.

Run it in an empty folder, with the release installed, and copy its output here:

    python make_release_files.py NAME    # writes NAME.tar.xz
"""

import json
import random
import sys
import tarfile
from pathlib import Path

import substrates_rl as srl

KITCHEN = "collaborative_cooking__cramped"
PLUGINS = """
import torch
import substrates_rl as srl

class Mean(torch.nn.Module):
    def __init__(self, view):
        super().__init__()
        self.layer = torch.nn.Conv2d(view.channels, 4, 8, 8)

    def forward(self, x):
        return self.layer(x).relu().mean((2, 3))

class Paid(srl.Reward):
    def __call__(self, step):
        return step.rewards + (step.actions == 1)
"""
SWEEP = f"""
substrate = "{KITCHEN}"
steps = 64
workers = 1
observation = {{observe = ["COLLECTIVE_REWARD"]}}
network = {{mlp = [8], core_size = 16}}
rollout = {{envs = 2, steps = 16}}

[sweep]
episodes = 1
grid = {{seed = [0, 1]}}

[sweep.variants]
ppo = {{sequence_length = 8, reward = "plugins.py:Paid"}}
sac = {{algorithm = "sac", learn_every = 8, warmup_steps = 0}}
"""


def first_actions(population):
    """What each agent does in the first steps of one episode."""
    env = srl.make(population.substrate, seed=0, **dict(population.observation))
    timestep, policies = env.reset(), list(population.policies.values())
    random.seed(0)
    states, history = [policy.initial_state() for policy in policies], []
    for _ in range(30):
        results = [
            policy.step(timestep._replace(observation=seen), state)
            for policy, seen, state in zip(policies, timestep.observation, states, strict=False)
        ]
        actions, states = map(list, zip(*results, strict=True))
        history.append(actions)
        timestep = env.step(actions + [0] * (len(env.roles) - len(actions)))
    return history


def store_runs():
    Path("plugins.py").write_text(PLUGINS)
    Path("sweep.toml").write_text(SWEEP)
    small = {"mlp": [8], "core_size": 16}
    shared = small | {"sharing": "all"}
    ppo = {"ppo": {"sequence_length": 4, "minibatches": 2, "learning_rate": 0.05}}
    replay = {"capacity": 2000, "warmup_steps": 0, "learn_every": 8, "batch_sequences": 3}
    runs = {
        "independent": {"network": small, **ppo},
        "shared": {"network": shared, "heads": "mappo", "head_options": {"mappo": {"width": 4}}}
        | {"evaluate_steps": 64, "evaluate_episodes": 1, **ppo},
        **{
            name: {"algorithm": name, "network": shared, "replay": replay}
            for name in ("dqn", "td3")
        },
        "plugin": {"network": small | {"encoder": "plugins.py:Mean"}, "reward": "plugins.py:Paid"}
        | ppo,
        "encoder_class": {"network": shared | {"encoder": srl.Conv8x8}, **ppo},
        "co_player": {"network": small, "co_players": {"seats": [1], "policies": "run:shared"}}
        | ppo,
    }
    base = {"substrate": KITCHEN, "steps": 64, "workers": 1, "keep_checkpoints": 1}
    actions = {}
    for name, values in runs.items():
        run = srl.train(srl.Config(**base, rollout={"envs": 2, "steps": 8}, **values), name)
        srl.evaluate(run, "self_play", episodes=1, workers=1).save(run.path / "evaluations/first")
        actions[name] = first_actions(run.population)
    assert not srl.sweep("sweep.toml", "sweep").failed
    Path("actions.json").write_text(json.dumps(actions))


if __name__ == "__main__":
    store_runs()
    stored = [path for path in sorted(Path().iterdir()) if path.name != "__pycache__"]
    with tarfile.open(f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        for path in stored:
            archive.add(path)
