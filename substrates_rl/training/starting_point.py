"""The weights that a new run starts with: fresh ones, or those of `init_from`."""

from collections.abc import Sequence
from pathlib import Path

import torch

from substrates_rl import plugins
from substrates_rl._util.nesting import flattened
from substrates_rl._util.seeds import derive_seed
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.networks.network import TRAINING_ONLY, Network
from substrates_rl.networks.rows import Groups, network_of
from substrates_rl.runs.checkpoint import Checkpoint, load_checkpoint
from substrates_rl.runs.zoo import is_zoo_agent


def with_zoo_network(config: Config) -> Config:
    """Takes the observations and layers that a config leaves out from its `init_from` zoo agent."""
    if not is_zoo_agent(config.init_from):
        return config
    stored = load_checkpoint(Path(config.init_from or "")).config
    layers = {key: x for key, x in stored["network"].items() if key not in ("sharing", "fast_path")}
    return config.replace(
        observation=stored["observation"] | config.observation.model_dump(exclude_unset=True),
        network=layers | config.network.model_dump(exclude_unset=True),
    )


def starting_point(name: str | None, network: Network, roles: Sequence[str]) -> Checkpoint | None:
    """Loads the checkpoint that `init_from` names, and checks that it fits. Imports no file."""
    if name is None:
        return None
    origin, layout = load_checkpoint(Path(name).expanduser()), network.layout
    wanted = {
        "observation.observe": list(network.adapter.keys),
        "observation.sprite_size": network.adapter.spec.sprite_size,
        "network.layer_norm": network.settings.layer_norm,
    }
    stored = {"network.layer_norm": False} | flattened(origin.config)
    for key, value in wanted.items():
        if (found := stored[key]) != value:
            raise InputError(f"cannot start from {name}: it has {key} = {found}, and not {value}.")
    theirs = {
        key: w.shape[1:] for key, w in origin.weights.items() if not key.startswith(TRAINING_ONLY)
    }
    ours = {key: shape for key, shape in layout.shapes.items() if not key.startswith(TRAINING_ONLY)}
    if differing := sorted(key for key, _ in set(theirs.items()) ^ set(ours.items())):
        settings = {
            k: plugins.short_name(v) if isinstance(v, str) else v
            for k, v in origin.config["network"].items()
        }
        raise InputError(
            f"cannot start from {name}: its weights do not fit at {differing[0]!r}. It was trained "
            f"on {origin.config['substrate']}, with [network] {settings}."
        )
    if missing := set(roles) - set(origin.agent_roles):
        raise InputError(
            f"cannot start from {name}: it has no agent with the role {min(missing)!r}."
        )
    return origin


def initial_weights(
    network: Network, roles: Sequence[str], groups: Groups, seed: int, origin: Checkpoint | None
) -> torch.Tensor:
    """Returns weights [network, size]. With `origin`, agents copy its agents by role, in turn."""
    seeds = (derive_seed(seed, "weights", index) for index in range(len(groups)))
    weights = torch.stack([network.initial_weights(own) for own in seeds])
    if origin is None:
        return weights
    networks = network_of(origin.groups)
    for row, (agent, *_) in zip(weights, groups, strict=True):
        role = roles[agent]
        models = [a for a, own in enumerate(origin.agent_roles) if own == role]
        source = networks[models[roles[:agent].count(role) % len(models)]]
        for name, view in network.layout.views(row).items():
            if name in origin.weights and origin.weights[name].shape[1:] == view.shape:
                view.copy_(origin.weights[name][source])
    return weights
