"""The weights that a new run starts with: fresh ones, or those of `init_from`."""

from pathlib import Path

import torch

from substrates_rl import plugins
from substrates_rl.agents.checkpoint import Checkpoint, load_checkpoint
from substrates_rl.agents.network import TRAINING_ONLY
from substrates_rl.engine.seeds import derive_seed
from substrates_rl.errors import InputError
from substrates_rl.training.job import Job


def starting_point(job: Job) -> Checkpoint | None:
    """The checkpoint that `init_from` names, if it fits. No file of that run's is imported."""
    if (name := job.config.init_from) is None:
        return None
    origin, layout = load_checkpoint(Path(name).expanduser()), job.network.layout
    wanted = {
        "observation.observe": list(job.adapter.keys),
        "observation.sprite_size": job.adapter.spec.sprite_size,
    }
    for key, value in wanted.items():
        if (found := origin.config["observation"][key.partition(".")[2]]) != value:
            raise InputError(f"cannot start from {name}: it has {key} = {found}, and not {value}.")
    theirs = {
        key: w.shape[1:] for key, w in origin.weights.items() if not key.startswith(TRAINING_ONLY)
    }
    ours = {key: shape for key, shape in layout.shapes.items() if not key.startswith(TRAINING_ONLY)}
    if differing := sorted(key for key, _ in set(theirs.items()) ^ set(ours.items())):
        network = {
            k: plugins.short_name(v) if isinstance(v, str) else v
            for k, v in origin.config["network"].items()
        }
        raise InputError(
            f"cannot start from {name}: its weights do not fit at {differing[0]!r}. It was trained "
            f"on {origin.config['substrate']}, with [network] {network}."
        )
    if missing := set(job.roles) - set(origin.agent_roles):
        raise InputError(
            f"cannot start from {name}: it has no agent with the role {min(missing)!r}."
        )
    return origin


def initial_weights(job: Job, origin: Checkpoint | None) -> torch.Tensor:
    """[network, size]. Agents of a role take after the origin's agents of that role, in turn."""
    seeds = (derive_seed(job.config.seed, "weights", index) for index in range(len(job.groups)))
    weights = torch.stack([job.network.initial_weights(seed) for seed in seeds])
    if origin is None:
        return weights
    network_of = {agent: index for index, group in enumerate(origin.groups) for agent in group}
    for row, (agent, *_) in zip(weights, job.groups, strict=True):
        role = job.roles[agent]
        models = [a for a, own in enumerate(origin.agent_roles) if own == role]
        source = network_of[models[job.roles[:agent].count(role) % len(models)]]
        for name, view in job.network.layout.views(row).items():
            if name in origin.weights and origin.weights[name].shape[1:] == view.shape:
                view.copy_(origin.weights[name][source])
    return weights
