"""The weights that a new run starts with: fresh ones, or those of `init_from`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from substrates_rl import plugins
from substrates_rl._util.nesting import flattened
from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.adapter import LAYER_KEYS
from substrates_rl.adapters.legend import Legend
from substrates_rl.config.guard import CELLS
from substrates_rl.config.overriding import overridden
from substrates_rl.config.schema import LEARNING_TABLES, Config
from substrates_rl.config.sections import ScheduledPPOSettings
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.networks.network import TRAINING_ONLY, Network
from substrates_rl.networks.rows import Groups, network_of, sharing_groups
from substrates_rl.plugins.identity import fingerprints
from substrates_rl.plugins.trust import Trust, checked_trust, trusted
from substrates_rl.runs.checkpoint import Checkpoint
from substrates_rl.runs.naming import ORIGIN
from substrates_rl.runs.population import legend_of
from substrates_rl.runs.provenance import PROVENANCE_FILE, read_provenance

# These are tied to the size of a rollout, or to the budget of the run that is over.
_NOT_CONTINUED = ("sequence_length", "minibatches", "anneal_", "final_", "budget")
_WARMUP_STEPS, _ORIGIN_COST = 300_000, 2.0


def continuing(config: Config, origin: Checkpoint, trust: Trust) -> Config:
    """Takes what a config leaves out of its observations, layers and learning from `origin`.

    A fresh run's learning rate and entropy cost would undo what the agents have learned, so they
    go on with those that their own training ended with. The rate also warms up: the optimiser is
    new, and the critic may have learned other rewards.
    """
    stored, given = Config(**origin.config), config.given()
    layers = stored.network.model_dump(exclude={"sharing", "fast_path"})
    layers = overridden(layers, given.get("network", {}))
    changes: dict[str, Any] = {
        "observation": stored.observation.model_dump() | given.get("observation", {}),
        "network": {
            key: x if key in given.get("network", {}) else trusted(x, origin.user_files, trust)
            for key, x in layers.items()
        },
    }
    if not stored.uses_ppo and not any(map(given.get, ("algorithm", *LEARNING_TABLES))):
        changes["algorithm"] = stored.algorithm
    if config.uses_ppo and stored.uses_ppo:
        settings: dict[str, Any] = dict(stored.ppo) | {"learning_rate_warmup": None}
        scheduled = ScheduledPPOSettings(**settings, budget=stored.schedule_budget)
        ended = scheduled.after(origin.agent_steps, origin.seconds)
        learning = {key: x for key, x in ended if not key.startswith(_NOT_CONTINUED)}
        if "learning_rate" not in given.get("ppo", {}):
            learning["learning_rate_warmup"] = _WARMUP_STEPS
            if _loses_its_aids(config, stored) and "origin_cost" not in given:
                changes["origin_cost"] = _ORIGIN_COST
        changes["ppo"] = learning | given.get("ppo", {})
    elif (name := changes.get("algorithm", config.algorithm)) == stored.algorithm:
        changes[name] = dict(stored.learning) | given.get(name, {})
    return config.replace(**changes)


def _loses_its_aids(config: Config, stored: Config) -> bool:
    """Reward terms, a teacher or partners may be all that keeps agents from spoiling a commons."""
    had, has = (bool(x.reward or x.league or x.teaching.is_used) for x in (stored, config))
    is_same_game = (
        plugins.substrate_label(config.substrate).lower()
        == plugins.substrate_label(stored.substrate).lower()
    )
    return is_same_game and had and not has


def origin_legend(origin: Checkpoint, substrate: Substrate, trust: Trust) -> Legend | None:
    """A legend that was not stored is read from the origin's game, which may be a user's file."""
    config = origin.config
    if origin.legend or not {CELLS, *LAYER_KEYS} & set(config["observation"]["observe"]):
        return origin.legend
    trust = [*checked_trust(trust), *fingerprints(substrate.name)]
    home = trusted(config["substrate"], origin.user_files, trust)
    return legend_of(
        origin, load_substrate(home, config.get("substrate_options"), config.get("map"))
    )


def origin_name(name: str) -> str:
    """A run's copy of its origin goes by the name of the original."""
    path = Path(name).expanduser()
    is_copy = path.name == ORIGIN and path.with_name(PROVENANCE_FILE).exists()
    return read_provenance(path.parent).origin[0] if is_copy else name


def check_origin(name: str, origin: Checkpoint, network: Network, roles: Sequence[str]) -> None:
    """Checks that the agents that `init_from` names fit the network and the roles."""
    layout = network.layout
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


def initial_weights(
    network: Network, roles: Sequence[str], groups: Groups, seed: int, origin: Checkpoint | None
) -> torch.Tensor:
    """Returns weights [network, size]. With `origin`, agents copy its agents by role, in turn."""
    seeds = (derive_seed(seed, "weights", index) for index in range(len(groups)))
    weights = torch.stack(list(map(network.initial_weights, seeds)))
    if origin is None:
        return weights
    networks = network_of(origin.groups)
    for row, (agent, *_) in zip(weights, groups, strict=True):
        role = roles[agent]
        models = [a for a, trained in enumerate(origin.agent_roles) if trained == role]
        source = networks[models[roles[:agent].count(role) % len(models)]]
        for name, view in network.layout.views(row).items():
            if name in origin.weights and origin.weights[name].shape[1:] == view.shape:
                view.copy_(origin.weights[name][source])
    return weights


def weights_by_agent(
    network: Network, roles: Sequence[str], seed: int, origin: Checkpoint
) -> np.ndarray:
    """Returns the weights with which each agent starts, [agent, size]."""
    groups = sharing_groups(network.settings.sharing, roles)
    return initial_weights(network, roles, groups, seed, origin)[network_of(groups)].numpy()
