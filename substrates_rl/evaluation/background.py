"""Finds the players that a scenario names for its background seats."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from scenarios.spec import NOOP, RANDOM, Scenario
from substrates_rl import plugins
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.evaluation.entrant import Entrant, enter, load_source
from substrates_rl.evaluation.episode import Team
from substrates_rl.text_files import RUN_PREFIX
from substrates_rl.trust import Trust, checked_trust

if TYPE_CHECKING:
    from substrates_rl.evaluation.bot_team import BotLibrary


class Backgrounds:
    """Loads each bot and each run once."""

    def __init__(self, bots: Path | None = None, trust: Trust = ()) -> None:
        self._bots_folder = bots
        self._trust = checked_trust(trust)
        self._library: BotLibrary | None = None
        self._runs: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Backgrounds, (self._bots_folder, self._trust)

    def resolve(
        self, scenario: Scenario, substrate: Substrate
    ) -> tuple[dict[str, list[str]], dict[str, Team]]:
        """The policies' names for each role, and the team of each name."""
        names: dict[str, list[str]] = {}
        teams: dict[str, Team] = {}
        entrants: dict[int | str, Entrant] = {}
        for role in scenario.background_roles:
            names[role] = []
            for entry in scenario.background[role]:
                key = entry if isinstance(entry, str) else id(entry)
                if key not in entrants:
                    entrants[key] = self._enter(entry, substrate, len(entrants))
                entrant = entrants[key]
                if role not in entrant.names_by_role:
                    raise InputError(
                        f"{scenario.name} seats {entrant.label} in the role {role!r}, but it has "
                        f"no agent for that role (only for {', '.join(entrant.names_by_role)})."
                    )
                names[role] += entrant.names_by_role[role]
                teams |= dict.fromkeys(entrant.names_by_role[role], entrant.team)
        return names, teams

    def bots_used(self, scenarios: list[Scenario]) -> dict[str, Any] | None:
        return self._library.describe(scenarios) if self._library else None

    @property
    def has_bots(self) -> bool:
        return bool(self._library and self._library.files())

    def files_read(self) -> list[Path]:
        """The checkpoints and models loaded so far, which a cluster's workers need too."""
        checkpoints = [population.checkpoint_path for population in self._runs.values()]
        return [*checkpoints, *(self._library.files() if self._library else ())]

    def _enter(self, entry: Any, substrate: Substrate, position: int) -> Entrant:
        if not isinstance(entry, str):
            return enter(load_source(entry, self._trust), substrate, f"background_{position}/")
        if entry in (NOOP, RANDOM):
            return enter(entry, substrate)
        if plugins.is_reference(entry):
            return enter(load_source(entry), substrate, f"background_{position}/")
        if entry.startswith(RUN_PREFIX):
            folder = entry.removeprefix(RUN_PREFIX)
            if folder not in self._runs:
                self._runs[folder] = load_source(Path(folder), self._trust)
            return enter(self._runs[folder], substrate, f"{folder}/")
        if self._library is None:
            from substrates_rl.evaluation.bot_team import BotLibrary  # It imports torch.

            self._library = BotLibrary(self._bots_folder)
        return self._library.enter(entry, substrate)
