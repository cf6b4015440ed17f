"""Chooses a run's features: their hooks in the rollout, and their losses in the update."""

from collections.abc import Sequence

import numpy as np

from substrates_rl.algorithms.base import ExtraLoss
from substrates_rl.buffers.replay import ending_specs
from substrates_rl.config.league import DiverseOptions
from substrates_rl.config.schedule import fading
from substrates_rl.config.schema import Config
from substrates_rl.errors import InputError
from substrates_rl.leagues.diverse.head import PreferenceLoss
from substrates_rl.leagues.diverse.hook import DiverseHookSpec
from substrates_rl.leagues.hook import LeagueHookSpec
from substrates_rl.leagues.spec import LeagueChoice, LeagueSpec
from substrates_rl.networks.network import Network
from substrates_rl.networks.rows import network_of, sharing_groups
from substrates_rl.planning.dimensions import observation_fields
from substrates_rl.players.seating import Seating
from substrates_rl.rewards.hook import RewardsSpec, TermSpec
from substrates_rl.rewards.term import BatchedReward
from substrates_rl.rollout.endings import EndingsSpec
from substrates_rl.rollout.heads import HeadsSpec
from substrates_rl.rollout.hooks import HookSpec
from substrates_rl.teachers.adviser import imitation_loss
from substrates_rl.teachers.hook import TeachingSpec
from substrates_rl.teachers.origin import OriginSpec


def hooks_of(
    config: Config,
    network: Network,
    terms: Sequence[TermSpec],
    league: LeagueSpec | None,
    start: np.ndarray | None,
) -> list[HookSpec]:
    """A league changes the rewards that the terms leave, and takes its seats before a teacher."""
    hooks: list[HookSpec] = [RewardsSpec(terms)] if terms else []
    if league:
        hooks.append((DiverseHookSpec if league.preferences else LeagueHookSpec)(league, network))
    if config.teaching.is_used:
        hooks.append(TeachingSpec(config.teaching, network.actions))
    if start is not None:
        hooks.append(OriginSpec(network, start, fading(config.origin_cost, 0, config.origin_until)))
    if config.heads:
        hooks.append(HeadsSpec(network))
    if not config.uses_ppo:
        hooks.append(EndingsSpec(ending_specs(observation_fields(network))))
    return hooks


def losses_of(config: Config, league: LeagueSpec | None) -> list[ExtraLoss]:
    losses: list[ExtraLoss] = []
    is_advised = config.teaching.is_used or config.origin_cost > 0
    if league and isinstance(options := league.options, DiverseOptions):
        losses.append(PreferenceLoss(options.style.prediction_cost))
        is_advised |= options.advice > 0
    return [*losses, *[imitation_loss] * is_advised]


def event_fields(rewards: Sequence[BatchedReward], league: LeagueSpec | None) -> list[str] | None:
    """Returns the fields by which events must differ beside their details, or None for neither."""
    wanted = [x.event_fields for x in rewards if x.event_fields is not None]
    is_detailed = wanted or (league and league.preferences)
    return [field for fields in wanted for field in fields] if is_detailed else None


def league_choice(config: Config, seating: Seating) -> LeagueChoice | None:
    if not config.league:
        return None
    if len(roles := tuple(seating.roles[seat] for seat in seating.agent_seats)) < 2:
        raise InputError(
            "a league needs two or more of the population's seats, one to learn and one for a "
            "partner. Seat more players or fewer co-players, or leave the league out."
        )
    choice = LeagueChoice(config.league, config.league_options, roles)
    if choice.preferences and not (config.uses_ppo and config.network.mlp):
        raise InputError(
            f"the league {config.league} trains its partners by PPO, and needs a network.mlp of "
            "one or more layers. Use those, or --league past."
        )
    return choice


def league_spec(choice: LeagueChoice, seating: Seating, network: Network) -> LeagueSpec:
    roles = seating.agent_roles
    networks = tuple(network_of(sharing_groups(network.settings.sharing, roles)))
    named = choice.name, choice.arguments, choice.roles
    return LeagueSpec(*named, roles, networks, network.layout.size)
