"""Spells a config's names canonically, and fills in the defaults that depend on the game."""

import re
from pathlib import Path

import torch

import encoders
from substrates_rl import plugins
from substrates_rl.adapters.adapter import Adapter, permitted_keys
from substrates_rl.adapters.legend import Legend
from substrates_rl.algorithms.advantages import ADVANTAGES
from substrates_rl.config import guard
from substrates_rl.config.schema import Config
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.leagues.matchmakers import LEAGUES
from substrates_rl.networks import encoder_choice
from substrates_rl.networks.cores import CORES
from substrates_rl.networks.heads import HEADS
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.rewards.hook import canonical_term
from substrates_rl.runs.naming import every_snapshot, means_whole_zoo


def canonical(
    config: Config, substrate: Substrate, legend: Legend | None
) -> tuple[Config, Adapter]:
    """Also returns the adapter, which uses the `legend` of agents that are already trained."""
    name, roles = plugins.canonical_name, substrate.check_roles(config.roles, config.players)
    encoder = config.network.encoder and name("encoder", config.network.encoder, encoders.BUILT_IN)
    observation = config.observation
    if encoder in encoder_choice.OF_IDS and observation.observe is None:
        others = [key for key in permitted_keys(substrate) if key != "RGB"]
        observation = observation.replace(observe=[encoder_choice.OF_IDS[encoder], *others])
    adapter = Adapter(substrate, observation, roles)
    if config.observe_reward and guard.REWARD not in adapter.keys:
        observation = observation.replace(observe=[*adapter.keys, guard.REWARD])
        adapter = Adapter(substrate, observation, roles)
    if legend and adapter.legend != Legend() and legend != Legend():
        adapter = Adapter(substrate, observation, roles, legend)
    adapter.check_roles(roles)
    if guard.CELLS in adapter.keys:
        adapter.check_labels()
    network = config.network.replace(
        encoder=encoder_choice.chosen_name(encoder, adapter),
        core=name("core", config.network.core, CORES),
    )
    entries = [every_snapshot([entry]) for entry in config.co_players.policies]
    policies = [_absolute(policy) for entry in entries for policy in entry]
    pairs = zip(entries, config.co_players.weights, strict=False)
    weights = [weight / len(entry) for entry, weight in pairs for _ in entry]
    resolved = config.replace(
        substrate=substrate.name,
        roles=roles,
        steps=config.step_budget,
        device=_checked_device(config.device),
        reward=[canonical_term(term) for term, _ in config.reward_terms],
        observe_reward=False,
        strangers=list(map(_absolute_run, config.strangers)),
        algorithm=_absolute(config.algorithm),
        advantage=name("advantage", config.advantage, ADVANTAGES),
        league=config.league and name("league", config.league, LEAGUES),
        heads=[name("head", head, HEADS) for head in config.heads],
        measures=list(map(_absolute, config.measures)),
        observation=adapter.spec,
        network=network,
        co_players=config.co_players.replace(policies=policies, weights=weights),
    )
    return resolved, adapter


def _absolute(name: str) -> str:
    return plugins.absolute_reference(name) if plugins.is_reference(name) else name


def _absolute_run(name: str) -> Path:
    run = RunReference.parse(name)
    return Path(run) if run.is_zoo_agent or means_whole_zoo(run) else Path(run).absolute()


def _checked_device(name: str) -> str:
    device = name.strip().lower()
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"device cannot be {name!r}. Choose from cpu, cuda and cuda:N.")
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {name!r} is not available: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use --device cpu, or install a CUDA build of torch."
        )
    return device
