"""Finds the players that a scenario names for its background seats."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from scenarios.spec import NOOP, RANDOM, Scenario
from substrates_rl import plugins
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.players.episodes import Team
from substrates_rl.players.populations import PopulationLike, is_trained, load_players
from substrates_rl.players.sources import PlayerSource, player_source
from substrates_rl.plugins.identity import digest, source_of
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.plugins.trust import Trust, checked_trust

if TYPE_CHECKING:
    from substrates_rl.players.bot_team import BotLibrary
    from substrates_rl.runs.checkpoint import Checkpoint
    from substrates_rl.runs.population import Population


class Background(NamedTuple):
    names: dict[str, list[list[str]]]  # The policies' names, by role and entry.
    teams: dict[str, Team]  # By name.
    trained_with_bots: bool  # Some of them are agents that were.


class Backgrounds:
    """Loads background players, and caches each bot and each run."""

    def __init__(
        self, bots: Path | None = None, trust: Trust = (), pins: Mapping[str, Path] | None = None
    ) -> None:
        """Loads nothing yet. `pins` maps `run:` entries to checkpoints that replace the runs."""
        self._bots_folder = bots
        self._trust = checked_trust(trust)
        self._pins = pins or {}
        self._library: BotLibrary | None = None
        self._runs: dict[str, Population] = {}
        self._hashes: dict[tuple[int | str, Substrate], tuple[PopulationLike, str | None]] = {}
        self.checkpoints: dict[str, Checkpoint] = {}  # Of each `run:` entry that has been loaded.

    def __reduce__(self) -> tuple[Any, ...]:
        # Workers get the loaded weights, since a run that is still training has newer ones on disk.
        return Backgrounds, (self._bots_folder, self._trust), {"_runs": self._runs}

    def resolve(self, scenario: Scenario, substrate: Substrate) -> Background:
        names: dict[str, list[list[str]]] = {}
        teams: dict[str, Team] = {}
        sources: dict[int | str, PlayerSource] = {}
        for role in scenario.background_roles:
            names[role] = []
            for entry in scenario.background[role]:
                key = entry if isinstance(entry, str) else id(entry)
                if key not in sources:
                    sources[key] = self._source(entry, substrate, scenario.roles, len(sources))
                source = sources[key]
                if role not in source.names_by_role:
                    raise InputError(
                        f"{scenario.name} seats {source.label} in the role {role!r}, but it has "
                        f"no agent for that role (only for {', '.join(source.names_by_role)})."
                    )
                names[role].append(source.names_by_role[role])
                teams |= dict.fromkeys(source.names_by_role[role], source.team)
        return Background(names, teams, any(x.trained_with_bots for x in sources.values()))

    def scenario_sha256(self, scenario: Scenario) -> str:
        """Hashes the seats, background and changes, after `resolve`. Files count by content."""

        def content(entry: PopulationLike) -> str:
            if is_trained(entry):
                return entry.sha256()
            if isinstance(entry, str) and not _holds_policies(entry):
                stored = self.checkpoints.get(entry)
                return stored.weights_sha256() if stored else entry
            if sha256 := self._policies_sha256(entry, scenario):
                return sha256
            if isinstance(entry, str):
                return digest(source_of(entry)) + plugins.short_name(entry)
            return "Policy"

        background = {
            role: list(map(content, scenario.background[role]))
            for role in scenario.background_roles
        }
        seats = scenario.roles, scenario.is_focal, scenario.one_policy
        parts = [seats, background, *(scenario.game[1:] if scenario.is_changed else ())]
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()

    def is_identified(self, scenario: Scenario) -> bool:
        """Whether `scenario_sha256` covers all of the background's content."""
        entries = (x for role in scenario.background_roles for x in scenario.background[role])
        return all(self._policies_sha256(x, scenario) for x in filter(_holds_policies, entries))

    def bots_used(self, scenarios: list[Scenario]) -> dict[str, Any] | None:
        return self._library.describe(scenarios) if self._library else None

    @property
    def has_bots(self) -> bool:
        return bool(self._library and self._library.files())

    def files_read(self) -> list[Path]:
        """Returns the checkpoints and models loaded so far, which a cluster's workers need."""
        checkpoints = [population.checkpoint_path for population in self._runs.values()]
        return [*checkpoints, *(self._library.files() if self._library else ())]

    def _policies_sha256(self, entry: PopulationLike, scenario: Scenario) -> str | None:
        """Is computed once, before they play, since an object may change as it does."""
        substrate = load_substrate(*scenario.game)
        if (key := (entry if isinstance(entry, str) else id(entry), substrate)) not in self._hashes:
            with contextlib.closing(self._source(entry, substrate, scenario.roles, 0)) as source:
                self._hashes[key] = entry, source.sha256()  # Held, so that its id is not reused.
        return self._hashes[key][1]

    def _source(
        self, entry: PopulationLike, substrate: Substrate, roles: Sequence[str], position: int
    ) -> PlayerSource:
        if not isinstance(entry, str) or entry in (NOOP, RANDOM) or plugins.is_reference(entry):
            loaded = load_players(entry, self._trust)
            return player_source(loaded, substrate, roles, f"background_{position}/")
        if (run := RunReference.parse(entry)).has_prefix or run.is_zoo_agent:
            if run.text not in self._runs:
                self._runs[run.text] = self._load_run(entry, run)
            return player_source(self._runs[run.text], substrate, roles, f"{run.text}/")
        if self._library is None:
            from substrates_rl.players.bot_team import BotLibrary  # It imports torch.

            self._library = BotLibrary(self._bots_folder)
        return self._library.player_source(entry, substrate)

    def _load_run(self, entry: str, run: RunReference) -> "Population":
        from substrates_rl.runs.checkpoint import load_checkpoint  # These import torch.
        from substrates_rl.runs.population import Population

        stored = load_checkpoint(self._pins.get(entry, run))
        self.checkpoints[entry] = dataclasses.replace(stored, learner={})
        return Population(run, self._trust, stored)


def _holds_policies(entry: PopulationLike) -> bool:
    return plugins.is_reference(entry) if isinstance(entry, str) else not is_trained(entry)
