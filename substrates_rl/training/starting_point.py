"""The weights that a new run starts with: fresh ones, or those of `init_from`."""

from collections.abc import Sequence
from pathlib import Path

import torch

from substrates_rl import plugins
from substrates_rl._util.seeds import derive_seed
from substrates_rl.errors import InputError
from substrates_rl.networks.network import TRAINING_ONLY, Network
from substrates_rl.networks.rows import Groups, network_of
from substrates_rl.runs.checkpoint import Checkpoint, load_checkpoint


def starting_point(name: str | None, network: Network, roles: Sequence[str]) -> Checkpoint | None:
    """Loads the checkpoint that `init_from` names, and checks that it fits. Imports no file."""
    if name is None:
        return None
    origin, layout = load_checkpoint(Path(name).expanduser()), network.layout
    wanted = {
        "observation.observe": list(network.adapter.keys),
        "observation.sprite_size": network.adapter.spec.sprite_size,
    }
    for key, value in wanted.items():
        if (found := origin.config["observation"][key.partition(".")[2]]) != value:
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
