"""Checks every trial of a grid, and what it will be scored on, before any of them starts."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence
from pathlib import Path

from scenarios.spec import Scenario, ScenarioError
from substrates_rl import plugins
from substrates_rl.config.dependent import without_keys
from substrates_rl.config.game import game_settings
from substrates_rl.config.schema import Config
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.errors import InputError, is_bad_input
from substrates_rl.evaluation.published import load_baselines
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.planning.admission import admit, refuse_idle_league
from substrates_rl.planning.oversize import refuse_oversized
from substrates_rl.planning.resolve import UNCHECKED_FIELDS, ResolvedConfig, resolve
from substrates_rl.players import bot_files, selection
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import Match
from substrates_rl.players.policy_team import BlindTeam
from substrates_rl.players.sources import PlayerSource
from substrates_rl.players.strangers import as_entries
from substrates_rl.plugins.identity import Sources
from substrates_rl.plugins.trust import Trust, checked_trust
from substrates_rl.runs.transfer import fitting_adapter
from substrates_rl.sweeps.grid import SweepSettings, Trial
from substrates_rl.sweeps.trial import Assignment


def settings_in_use(trials: Sequence[Trial], settings: SweepSettings) -> set[str]:
    """Returns the keys that are idle in some trials, and serve others or the sweep's scenarios."""
    idle = [trial.config.idle_settings() for trial in trials]
    keys = {key for found in idle for key in found if not all(key in other for other in idle)}
    return keys | (
        {"strangers"} if any(map(selection.needs_strangers, settings.scenarios)) else set()
    )


def refuse_unused_scenarios(settings: SweepSettings, substrates: set[str]) -> None:
    """Raises if no trial trains on a scenario's substrate, since it would never be played."""
    substrates = {load_substrate(name).name for name in substrates}
    for name in itertools.filterfalse(selection.is_group, settings.scenarios):
        if selection.needs_strangers(name):
            continue
        scenario = selection.find_scenario(name, min(substrates))
        if scenario.substrate not in substrates:
            raise InputError(
                f"sweep.scenarios has {name}, but no trial trains on {scenario.substrate}."
            )


class TrialChecker:
    """Checks trials. Those that differ only in seeds or hyperparameters are checked once."""

    def __init__(
        self,
        settings: SweepSettings,
        trust: Trust,
        check_devices: bool,
        shared_settings: Collection[str],
    ) -> None:
        """A cluster's devices may differ. `shared_settings` are dropped where they do nothing."""
        self._shared_settings = shared_settings
        self._leagues: dict[str, LeagueSpec | None] = {}
        self._check_devices = check_devices
        self._settings = settings
        self._trust = checked_trust(trust)
        self._bots = bot_files.bots_folder()
        self._checked: dict[str, tuple[list[Scenario], Sources, list[str]]] = {}
        self._published = load_baselines()
        self._baselines = self._published.path if self._published else None
        self._backgrounds = Backgrounds(self._bots, self._trust)
        self._files: dict[Path, None] = {}
        self.notes: dict[str, None] = {}

    def assign(self, trial: Trial, is_new: bool) -> Assignment:
        """Checks a trial. One that has started resumes, whatever a new run would refuse."""
        try:
            return self._assign(trial, is_new)
        except ValueError as error:
            if not is_bad_input(error):
                raise
            raise type(error)(f"trial {trial.number} ({trial.label}): {error}") from None

    def files(self) -> list[Path]:
        """Lists what a machine without our file system needs for the trials so far."""
        baselines = [self._baselines] if self._baselines else []
        return [*plugins.loaded_files(), *self._backgrounds.files_read(), *self._files, *baselines]

    def _assign(self, trial: Trial, is_new: bool) -> Assignment:
        key = f"{is_new} {trial.config.model_dump_json(exclude=UNCHECKED_FIELDS)}"
        if key not in self._checked:
            config = trial.config if self._check_devices else trial.config.replace(device="cpu")
            if self._check_devices:
                refuse_oversized(config)
            resolved = resolve(config, trust=self._trust)
            origin, self._leagues[key] = resolved.origin, resolved.league
            if is_new:
                admit(dataclasses.replace(resolved, config=self._in_effect(resolved.config)))
            self._files |= dict.fromkeys(
                [
                    *resolved.co_players.files_read(),
                    *([origin.path] if origin else []),
                    *(stranger.checkpoint_path for stranger in resolved.strangers),
                ]
            )
            self.notes |= dict.fromkeys(resolved.warnings())
            playable = self._playable(resolved)
            hashes = [self._backgrounds.scenario_sha256(scenario) for scenario in playable]
            self._checked[key] = playable, resolved.sources, hashes
        if is_new:
            refuse_idle_league(self._leagues[key], trial.config)
        trial = dataclasses.replace(trial, config=self._in_effect(trial.config))
        settings, (scenarios, sources, hashes) = self._settings, self._checked[key]
        options = {"episodes": settings.episodes, "seed": settings.evaluation_seed}
        where = {
            "bots": self._bots if self._backgrounds.has_bots else None,
            "baselines": self._baselines,
        }
        return Assignment(
            trial, scenarios, {**options, **where, "trust": self._trust}, sources, hashes
        )

    def _in_effect(self, config: Config) -> Config:
        idle = config.idle_settings().keys() & self._shared_settings
        return Config(**without_keys(config.given(), idle)) if idle else config

    def _playable(self, resolved: ResolvedConfig) -> list[Scenario]:
        names = {role: ["agent"] for role in resolved.seating.agent_roles}
        playable = []
        choices, substrate = self._settings.scenarios, resolved.config.substrate
        trained = game_settings(resolved.config.substrate_options, map=resolved.config.map)
        roles, strangers = resolved.seating.roles, as_entries(resolved.strangers)
        finder = selection.ScenarioFinder(substrate, roles, trained, strangers=strangers)
        for scenario, named in finder.select(choices, self._published):
            if scenario.substrate != substrate:
                continue
            try:
                played, adapter = load_substrate(*scenario.game), resolved.network.adapter
                if played.changes != adapter.substrate.changes:
                    adapter = fitting_adapter(adapter, played, "the trial", scenario.roles)
                stand_in = PlayerSource(
                    "the trial", names, BlindTeam(resolved.network.actions), adapter
                )
                Match(scenario, stand_in, self._backgrounds).close()
                playable.append(scenario)
            except (InputError, ScenarioError) as error:
                if named:
                    raise
                self.notes[f"{scenario.name} will not be played: {error}"] = None
        return playable
