"""Refuses a new run that would not do what its config says. A stored run always resumes."""

import math
import sys

from substrates_rl.config.league import DiverseOptions
from substrates_rl.config.schedule import Progress
from substrates_rl.config.schema import Config
from substrates_rl.config.sections import ReplaySettings
from substrates_rl.errors import InputError
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.planning.contracts import check_contracts
from substrates_rl.planning.resolve import ResolvedConfig
from substrates_rl.rewards.events import refuse_idle_events


def admit(resolved: ResolvedConfig) -> list[str]:
    """Returns the sentences of `check_contracts`.

    Raises:
        InputError: If a setting would have no effect, or a plug-in breaks its contract.
    """
    config, environments = resolved.config, resolved.environments
    for reason in config.idle_settings().values():
        raise InputError(reason)
    if environments.early and environments.early.changes == environments.adapter.substrate.changes:
        raise InputError(
            "early_options repeats the game's own values; change one, or leave it out."
        )
    _refuse_idle_learning(resolved)
    games = [environments.adapter.substrate, *filter(None, [environments.early])]
    for term in resolved.terms:
        refuse_idle_events(term.name, term.build().patterns, games, resolved.seating.roles)
    refuse_idle_league(resolved.league, config)
    return check_contracts(resolved)


def _refuse_idle_learning(resolved: ResolvedConfig) -> None:
    config, steps = resolved.config, resolved.config.step_budget
    warmup = config.replay.warmup_steps
    # The default may outlast a short trial of the set-up.
    if not config.uses_ppo and steps and steps <= warmup != ReplaySettings().warmup_steps:
        raise InputError(
            f"replay.warmup_steps = {warmup:,} takes all of the {steps:,} steps, so nothing would "
            "be learned. Lower it, or raise steps."
        )
    if config.advantage == "alignment" and len(resolved.seating.agent_seats) < 2:
        raise InputError("alignment needs two seats that learn; seat fewer co-players, or use gae.")
    if config.network.layer_norm and not config.network.mlp:
        raise InputError("network.layer_norm has no effect without network.mlp; leave it out.")


def refuse_idle_league(league: LeagueSpec | None, config: Config) -> None:
    if not league:
        return
    options, steps = league.options, config.step_budget
    if isinstance(options, DiverseOptions):
        end = Progress(steps or sys.maxsize, config.seconds or math.inf, share=1.0)
        if end.towards(options.partner_steps) <= 1:
            raise InputError(
                f"league_options.partner_steps = {options.partner_steps} takes all of the budget, "
                "so the learner would never train. Lower it, or raise steps."
            )
    elif league.name == "past":
        has_snapshots = options.past and not (steps and options.snapshot_steps >= steps)
        if not (has_snapshots or options.idle or options.random):
            raise InputError(
                "this league would never get a partner. In league_options, give idle, random or "
                "past a weight, and keep snapshot_steps below steps."
            )
