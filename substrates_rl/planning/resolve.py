"""Resolves and checks a config, once, before training starts or any file is written."""

import dataclasses
from collections.abc import Mapping
from pathlib import Path

import torch

from scenarios.spec import Scenario
from substrates_rl import plugins
from substrates_rl._util.wording import counted
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.unsafe_sizes import rescaling_warning
from substrates_rl.algorithms.base import LearnerSpec
from substrates_rl.algorithms.rules import RuleChoice
from substrates_rl.config import guard
from substrates_rl.config.schema import Config
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.leagues.diverse.head import ON_PREFERENCES
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.networks.head_stack import HeadChoice
from substrates_rl.networks.network import Network
from substrates_rl.planning import hooks
from substrates_rl.planning.canonical import canonical
from substrates_rl.planning.dimensions import Dimensions, dimensions_of
from substrates_rl.planning.starting_point import (
    check_origin,
    continuing,
    origin_legend,
    origin_name,
    weights_by_agent,
)
from substrates_rl.players import bot_files
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.custom_scenario import background_entries
from substrates_rl.players.match import Match
from substrates_rl.players.seating import Seating
from substrates_rl.players.strangers import load_strangers
from substrates_rl.plugins.identity import (
    WEIGHTS,
    Sources,
    fingerprints,
    sources_of,
    texts_by_place,
)
from substrates_rl.plugins.trust import Trust
from substrates_rl.rewards.hook import TermSpec
from substrates_rl.rollout.collector import CollectorSpec
from substrates_rl.rollout.environments import EnvironmentSpec, TimeLimit
from substrates_rl.rollout.hooks import HookSpec
from substrates_rl.runs.checkpoint import Checkpoint, load_checkpoint
from substrates_rl.runs.population import Population, legend_of
from substrates_rl.runs.provenance import Provenance
from substrates_rl.teachers.hook import check_teaching

# `Config` itself checks these, and whether a config resolves does not depend on them.
UNCHECKED_FIELDS = {"seed", "steps", "seconds", "workers", "ppo", "dqn", "sac", "td3"}


@dataclasses.dataclass(frozen=True)
class ResolvedConfig:
    """A config and the objects that it names. Parts below the trainer get only their own spec."""

    config: Config  # Every name is in its canonical spelling, and every default is filled in.
    dimensions: Dimensions
    environments: EnvironmentSpec
    network: Network
    rule: RuleChoice
    league: LeagueSpec | None
    strangers: list[Population]
    terms: list[TermSpec]
    hooks: list[HookSpec]
    user_files: dict[str, str]  # The sha256 of each, by path.
    sources: Sources
    provenance: Provenance
    origin: Checkpoint | None  # Of a new run's weights.

    @property
    def seating(self) -> Seating:
        return self.environments.seating

    @property
    def co_players(self) -> Backgrounds:
        return self.environments.match.backgrounds

    @property
    def collector(self) -> CollectorSpec:
        is_shared = len(self.dimensions.rows.agent_groups) == 1
        return CollectorSpec(self.environments, self.network, is_shared, self.hooks)

    @property
    def learner(self) -> LearnerSpec:
        sizes = self.dimensions
        return LearnerSpec(
            self.network,
            sizes.rows,
            self.config.seed,
            self.config.device,
            sizes.steps_per_update,
            sizes.gradient_steps_per_update,
            sizes.replay,
            has_partners=bool(self.league) or self.config.teaching.is_used,
            has_frozen_critics=bool(self.league),
            losses=hooks.losses_of(self.config, self.league),
        )

    @property
    def may_fork(self) -> bool:
        """Whether workers may be forked. CUDA does not survive a fork."""
        return self.config.device == "cpu" and not torch.cuda.is_initialized()

    def warnings(self) -> list[str]:
        texts = [rescaling_warning(self.config.substrate, self.config.observation)]
        if self.provenance.trained_with_bots:
            how = (
                "are among the co-players"
                if self.co_players.has_bots
                else "helped to train its origin or a co-player"
            )
            texts.append(f"official bots {how}, so this run's scores are unofficial.")
        return [text for text in texts if text]


def resolve(
    config: Config,
    substrate: Substrate | None = None,
    trust: Trust = (),
    pins: Mapping[str, Path] | None = None,
    resumed: Checkpoint | None = None,
) -> ResolvedConfig:
    """Loads and checks everything that a config names.

    Args:
        config: The run's settings.
        substrate: Used in place of the one that the config names.
        trust: The files that stored co-players may import.
        pins: For `run:` co-players and the origin, checkpoint files to read in place of the runs.
        resumed: The checkpoint that the run goes on from.

    Raises:
        InputError: If the config cannot be trained. The message names the fix.
    """
    substrate = substrate or load_substrate(config.substrate, config.substrate_options, config.map)
    origin = None
    legend = legend_of(resumed, substrate) if resumed else None
    if config.init_from and not resumed:
        origin = load_checkpoint(Path(config.init_from).expanduser())
        config, legend = continuing(config, origin, trust), origin_legend(origin, substrate, trust)
    try:
        config, adapter = canonical(config, substrate, legend)
    except InputError as error:
        if not origin:
            raise
        raise type(error)(f"cannot start from {config.init_from}: {error}") from error
    seating, rule = _seating(config), RuleChoice.of(config)
    heads, choice = _head_choice(config, substrate, seating), hooks.league_choice(config, seating)
    conditioning = ON_PREFERENCES if choice and choice.preferences else None
    network = Network(adapter, config.network, heads, rule.check(), conditioning=conditioning)
    if origin and config.init_from:
        check_origin(config.init_from, origin, network, seating.agent_roles)
    league = hooks.league_spec(choice, seating, network) if choice else None
    terms = [TermSpec(*term, seating.agents) for term in config.reward_terms]
    start = None
    if config.origin_cost and config.init_from:
        agents = origin or load_checkpoint((pins or {})[config.init_from])
        start = weights_by_agent(network, seating.agent_roles, config.seed, agents)
    in_order = hooks.hooks_of(config, network, terms, league, start)
    dimensions = dimensions_of(config, seating, network, in_order)
    for term in terms:
        term.check(substrate)
    rewards = [term.build() for term in terms]
    bots = bot_files.bots_folder(config.co_players.bots) if config.co_players.seats else None
    rollout, backgrounds = config.rollout, Backgrounds(bots, trust, pins)
    environments = EnvironmentSpec(
        adapter,
        seating,
        _match(config, substrate, seating, backgrounds),
        config.seed,
        as_tiles=config.network.fast_path,
        read_events=config.count_events or bool(terms or conditioning),
        event_fields=hooks.event_fields(rewards, league),
        limit=TimeLimit(rollout.episode_steps, rollout.envs) if rollout.episode_steps else None,
        early=_early_variant(config, adapter),
        early_share=config.early_share,
    )
    modules = network.modules
    modules.heads.try_out({name: weight[None] for name, weight in modules.state_dict().items()})
    observed = {
        *modules.heads.observed(),
        *check_teaching(config.teaching, adapter),
        *(key for reward in rewards for key in plugins.observed_by(reward)),
    }
    if config.evaluate_steps and (unfilled := set(seating.roles) - set(seating.agent_roles)):
        raise InputError(
            f"evaluate_steps needs self-play, but no agent has the role {min(unfilled)!r}."
        )
    loaded = load_strangers(config.strangers, trust, substrate.name)
    strangers = [run.playing(substrate, seating.roles) for run in loaded]
    return ResolvedConfig(
        config=config,
        dimensions=dimensions,
        environments=environments,
        network=network,
        rule=rule,
        league=league,
        strangers=strangers,
        terms=terms,
        hooks=in_order,
        user_files=fingerprints(config.as_dict()),
        sources=_sources(config, substrate, backgrounds),
        provenance=_provenance(config, environments.match, observed, origin, resumed),
        origin=origin,
    )


def _provenance(
    config: Config,
    match: Match,
    observed: set[str],
    origin: Checkpoint | None,
    resumed: Checkpoint | None,
) -> Provenance:
    record = dataclasses.replace(
        Provenance.of_config(config.as_dict()),
        privileged_in_training=tuple(guard.privileged_keys(sorted(observed))),
        trained_with_bots=match.backgrounds.has_bots or match.trained_with_bots,
    )
    if resumed:
        return resumed.provenance.with_aids_of(record)
    if origin and config.init_from:
        name = origin_name(config.init_from)
        record = record.started_from(name, origin.provenance, origin.agent_steps)
        record = dataclasses.replace(record, origin_sha256=origin.weights_sha256())
    return record.stamped()


def _match(
    config: Config, substrate: Substrate, seating: Seating, backgrounds: Backgrounds
) -> Match:
    """Builds the match that seats and steps co-players, as a scenario's background."""
    is_focal = tuple(seat in seating.agent_seats for seat in range(len(seating.roles)))
    background = dict.fromkeys(seating.roles, background_entries(config.co_players.policies))
    scenario = Scenario("co_players", substrate.name, seating.roles, is_focal, background)
    weights = config.co_players.weights
    return Match(
        scenario, None, backgrounds, seating.agent_seats, substrate, config.measures, weights
    )


def _early_variant(config: Config, adapter: Adapter) -> Substrate | None:
    if not config.early_options:
        return None
    options = config.substrate_options | config.early_options
    try:
        variant = load_substrate(config.substrate, options, config.map)
        variant.check_roles(config.roles)
    except InputError as error:
        reason = str(error).removeprefix("substrate_options: ")
        raise InputError(f"early_options: {reason}") from error
    specs = Adapter(variant, adapter.spec, config.roles).specs
    for key, spec in adapter.specs.items():
        if specs[key].shape != spec.shape:
            raise InputError(
                f"early_options cannot change what agents observe, and these give {key} the shape "
                f"{specs[key].shape} in place of {spec.shape}. Use substrate_options for that."
            )
    return variant


def _sources(config: Config, substrate: Substrate, co_players: Backgrounds) -> Sources:
    sources = sources_of(config.as_dict())
    sources["substrate"] = sources.get("substrate", {}) | substrate.source()
    for place, text in texts_by_place(config.as_dict()).items():
        if text in co_players.checkpoints:
            sources[place] = {WEIGHTS: co_players.checkpoints[text].weights_sha256()}
    return sources


def _head_choice(config: Config, substrate: Substrate, seating: Seating) -> HeadChoice | None:
    if not config.heads:
        return None
    level = substrate.level(seating.roles)
    level.reset(0)
    shapes = {key: spec.shape for key, spec in level.observation_specs().items()}
    return HeadChoice(config.heads, config.head_options, len(seating.roles), shapes)


def _seating(config: Config) -> Seating:
    roles, taken = config.roles or (), config.co_players.seats
    free = tuple(seat for seat in range(len(roles)) if seat not in taken)
    if not free or max(taken, default=0) >= len(roles):
        raise InputError(
            f"co_players.seats must list seats from 0 to {len(roles) - 1}, and leave at least one "
            f"free, unlike {list(taken)}."
        )
    if (agents := config.agents or len(free)) < len(free):
        raise InputError(
            f"{counted(agents, 'agent')} cannot fill {counted(len(free), 'seat')}. "
            f"Take {len(free)} or more; for fewer "
            "networks, use --sharing."
        )
    return Seating(roles, free, agents)
