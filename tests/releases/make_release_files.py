"""Records what a release stores and promises, for the tests beside this file.

Run it in an empty folder, with the release installed, and copy its two outputs here:

    python make_release_files.py NAME    # writes NAME.tar.xz and NAME.json
"""

import argparse
import dataclasses
import importlib
import inspect
import json
import random
import sys
import tarfile
from pathlib import Path

import substrates_rl as srl

KITCHEN = "collaborative_cooking__cramped"
MODULES = ("substrates_rl", "encoders", "scenarios")
MULTISTEP = "substrates_rl.agents.multistep"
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


def parameters(function):
    """[name, kind, default], with the default as text."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def public_names():
    """For each name, its parameters; None for one that is not called."""
    found = {}
    modules = {name: importlib.import_module(name).__all__ for name in MODULES}
    modules[MULTISTEP] = ["n_step_return", "soft_n_step_return", "with_entropy", "retrace"]
    modules["substrates_rl.cli.main"] = ["main"]
    for module, names in modules.items():
        for name in names:
            value, path = getattr(importlib.import_module(module), name), f"{module}:{name}"
            is_error = isinstance(value, type) and issubclass(value, BaseException)
            found[path] = parameters(value) if callable(value) and not is_error else None
            if isinstance(value, type):
                found |= {f"{path}.{key}": own for key, own in members(value).items()}
    env_makers = {"make": srl.make, "parallel_env": srl.parallel_env, "gym_env": srl.gym_env}
    objects = {name: make(KITCHEN) for name, make in env_makers.items()}
    for name, value in (objects | {"Adapter": objects["make"].adapter}).items():
        found |= {f"{name}().{key}": own for key, own in members(type(value)).items()}
        found |= {f"{name}().{key}": None for key in vars(value) if not key.startswith("_")}
    return found


def members(kind):
    ours = [base for base in kind.__mro__ if base.__module__.partition(".")[0] in MODULES]
    names = {key for base in ours for key in vars(base) if not key.startswith(("_", "model_"))}
    found = {
        key: parameters(value) if callable(value := getattr(kind, key)) else None
        for key in sorted(names)
    }
    fields = dataclasses.fields(kind) if dataclasses.is_dataclass(kind) else ()
    return found | {field.name: None for field in fields}


def flags():
    """For each command and flag, how many values it takes."""
    from substrates_rl.cli.main import _COMMANDS

    found = {}
    for command in _COMMANDS:
        parser = argparse.ArgumentParser()
        importlib.import_module(f"substrates_rl.cli.{command}").add_arguments(parser)
        found[command] = {flag: a.nargs for a in parser._actions for flag in a.option_strings}
    return found


if __name__ == "__main__":
    store_runs()
    stored = [path for path in sorted(Path().iterdir()) if path.name != "__pycache__"]
    with tarfile.open(f"{sys.argv[1]}.tar.xz", "w:xz") as archive:
        for path in stored:
            archive.add(path)
    api = {"names": public_names(), "flags": flags(), "config": srl.Config.key_paths()}
    lines = [f"{json.dumps(key)}: {json.dumps(value)}" for key, value in api.items()]
    Path(f"{sys.argv[1]}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
