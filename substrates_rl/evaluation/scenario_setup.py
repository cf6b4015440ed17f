"""Sets up one scenario for `watch`, `record` and `play`."""

import os
from typing import NamedTuple

from scenarios.spec import Scenario
from substrates_rl.config.game import GameSettings
from substrates_rl.errors import InputError
from substrates_rl.evaluation.runner import EpisodeRunner
from substrates_rl.players import bot_files, selection
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import Match
from substrates_rl.players.populations import PopulationLike, load_players
from substrates_rl.players.sources import PlayerSource
from substrates_rl.plugins.trust import Trust


class ScenarioSetup(NamedTuple):
    scenario: Scenario
    agents: PlayerSource
    match: Match
    seat: int  # The focal seat that is followed.
    runner: EpisodeRunner
    open_seats: list[int]  # Those whose actions the caller gives.


def set_up_scenario(
    population: PopulationLike,
    choice: selection.Choice,
    substrate: str | None,
    given: GameSettings,
    bots: str | os.PathLike[str] | None,
    trust: Trust,
    seat: int | None = None,
    is_open: bool = False,
) -> ScenarioSetup:
    """With `is_open`, the caller gives the actions of `seat`, by default the first focal one."""
    source = load_players(population, trust)
    scenario = selection.ScenarioFinder.of(source, substrate, given).find(choice)
    seat = scenario.focal_seats[0] if seat is None else seat
    if seat not in scenario.focal_seats:
        raise InputError(
            f"seat {seat} is not focal in {scenario.name}; use one of {scenario.focal_seats}."
        )
    runner = EpisodeRunner(source, Backgrounds(bot_files.bots_folder(bots), trust))
    agents, open_seats = runner.focal(scenario), [seat] * is_open
    match = Match(scenario, agents, runner.backgrounds, open_seats)
    return ScenarioSetup(scenario, agents, match, seat, runner, open_seats)
