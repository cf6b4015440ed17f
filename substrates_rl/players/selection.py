"""Finds scenarios by name, file or group."""

import dataclasses
import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from scenarios.baselines import Baselines
from scenarios.spec import (
    BUILT_IN_NAMES,
    CONTEST_SUBSTRATES,
    Scenario,
    built_in_scenarios,
    official_scenarios,
)
from substrates_rl.config.game import GameSettings
from substrates_rl.engine.catalogue import LAB2D_PLAYERS, load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.engine.upstream import import_upstream
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.custom_scenario import CustomScenario, played_in
from substrates_rl.players.populations import (
    LoadedPopulation,
    PopulationLike,
    is_trained,
    substrate_of,
)
from substrates_rl.players.strangers import STRANGERS_SCENARIOS, beside_strangers

Choice = str | os.PathLike[str] | CustomScenario | Scenario
GROUPS = ("built_in", "official", "published", "contest", "strangers")
BUILT_IN, OFFICIAL, PUBLISHED, CONTEST, STRANGERS = GROUPS


def all_official() -> dict[str, Scenario]:
    return _official_in(content_root())


def official_for(substrate: str) -> list[Scenario]:
    if substrate in LAB2D_PLAYERS:  # These must work without the content.
        return []
    return [scenario for scenario in all_official().values() if scenario.substrate == substrate]


@dataclasses.dataclass(frozen=True)
class ScenarioFinder:
    """Resolves names, files and groups, and fills in what they leave open.

    Attributes:
        substrate: That of the groups, and of scenarios that name none.
        roles: The seats' roles in the built-in scenarios of `substrate`.
        trained: The population's own variant, in which scenarios that name no substrate are played.
        given: The user's changes, which apply to every scenario.
        strangers: The background of the `strangers` scenarios.
    """

    substrate: str | None = None
    roles: Sequence[str] | None = None
    trained: GameSettings = dataclasses.field(default_factory=GameSettings)
    given: GameSettings = dataclasses.field(default_factory=GameSettings)
    strangers: Sequence[PopulationLike] = ()

    @classmethod
    def of(
        cls, source: LoadedPopulation | None, substrate: str | None, given: GameSettings
    ) -> Self:
        """Takes the defaults from a loaded population. A named `substrate` is the unchanged one."""
        home = substrate_of(source) if source else None
        name = load_substrate(named).name if (named := substrate or home) else None
        if not is_trained(source) or name != home:
            return cls(name, given=given)
        trained = GameSettings(substrate_options=source.substrate_options, map=source.map)
        return cls(name, source.seat_roles, GameSettings() if substrate else trained, given)

    def find(self, choice: Choice) -> Scenario:
        if isinstance(choice, Scenario):
            return self._with_fixed_seats(choice)
        if isinstance(choice, CustomScenario):
            return self._custom(choice)
        if (
            not isinstance(choice, str)
            or choice.lower().endswith(".toml")
            or Path(choice).is_file()
        ):
            return self._custom(CustomScenario.load(choice))
        owner, _, name = choice.strip().rpartition(":")
        if (name := name.lower()) in BUILT_IN_NAMES:
            changes = _merged(GameSettings() if owner else self.trained, self.given)
            loaded = load_substrate(owner or _required(self.substrate, name), *changes)
            keeps_roles = loaded.name == self.substrate and not self.given.players
            roles = loaded.check_roles(self.roles if keeps_roles else None, self.given.players)
            return played_in(loaded, built_in_scenarios(loaded.name, roles)[name])
        if name in STRANGERS_SCENARIOS:
            built_in = self.find(f"{owner}:" * bool(owner) + STRANGERS_SCENARIOS[name][0])
            return beside_strangers(name, built_in, self.strangers)
        official = {} if self.substrate in LAB2D_PLAYERS else all_official()
        if name not in official:
            hint = "`substrates-rl list scenarios` shows them all."
            raise unknown_name(
                "scenario",
                choice,
                [*official, *BUILT_IN_NAMES, *STRANGERS_SCENARIOS, *GROUPS],
                hint,
            )
        return self._with_fixed_seats(official[name])

    def select(
        self, choices: Sequence[Choice], baselines: Baselines | None
    ) -> list[tuple[Scenario, bool]]:
        """Expands the choices to distinct scenarios, each with whether it was named directly."""
        selected: dict[tuple[str, str], tuple[Scenario, bool]] = {}
        for choice in choices:
            is_named = not is_group(choice)
            for scenario in [self.find(choice)] if is_named else self._group(choice, baselines):
                key = scenario.substrate, scenario.name
                earlier, was_named = selected.get(key, (scenario, False))
                if earlier != scenario:
                    raise InputError(f"two scenarios are called {scenario.name!r}; rename one.")
                selected[key] = scenario, was_named or is_named
        return list(selected.values())

    def _group(self, choice: Choice, baselines: Baselines | None) -> list[Scenario]:
        if (name := str(choice).strip().lower()) == BUILT_IN:
            _required(self.substrate, "the built-in scenarios")
            return list(map(self.find, BUILT_IN_NAMES))
        if name == STRANGERS:
            return list(map(self.find, STRANGERS_SCENARIOS))
        found = official_for(self.substrate) if self.substrate else list(all_official().values())
        if name == CONTEST:
            found = [scenario for scenario in found if scenario.substrate in CONTEST_SUBSTRATES]
        if name == PUBLISHED:
            if baselines is None:
                raise InputError(
                    "the group `published` needs the published results. Run `substrates-rl fetch "
                    "baselines`, or give --baselines FILE."
                )
            found = [scenario for scenario in found if baselines.has_score(scenario.name)]
        seated = [
            scenario for scenario in found if self.given.players in (None, len(scenario.roles))
        ]
        return list(map(self._with_fixed_seats, seated))

    def _custom(self, custom: CustomScenario) -> Scenario:
        options, text = _merged(
            GameSettings() if custom.substrate else self.trained, custom, self.given
        )
        players = self.given.players or custom.players
        changed = custom.replace(substrate_options=options, map=text, players=players)
        return changed.resolve(self.substrate)

    def _with_fixed_seats(self, scenario: Scenario) -> Scenario:
        if self.given.players not in (None, seats := len(scenario.roles)):
            raise InputError(f"{scenario.name} has {seats} seats; leave `players` out.")
        if not (self.given.substrate_options or self.given.map):
            return scenario
        return played_in(
            load_substrate(scenario.substrate, *_merged(scenario, self.given)), scenario
        )


def is_group(choice: Choice) -> bool:
    return isinstance(choice, str) and choice.strip().lower() in GROUPS


def needs_strangers(choice: Choice) -> bool:
    name = choice.strip().lower().rpartition(":")[2] if isinstance(choice, str) else None
    return name in (STRANGERS, *STRANGERS_SCENARIOS)


def find_scenario(choice: Choice, substrate: str | None) -> Scenario:
    return ScenarioFinder(substrate).find(choice)


def _merged(*layers: GameSettings | CustomScenario | Scenario) -> tuple[dict[str, Any], str | None]:
    """Returns the options and the map of several layers, of which later ones win."""
    options = {name: value for layer in layers for name, value in layer.substrate_options.items()}
    return options, next((layer.map for layer in reversed(layers) if layer.map), None)


def _required(substrate: str | None, what: str) -> str:
    if substrate is None:
        raise InputError(f"name a substrate for {what} with --substrate NAME (Python: substrate=).")
    return substrate


@functools.cache
def _official_in(root: Path) -> dict[str, Scenario]:
    return official_scenarios(import_upstream(root, "configs.scenarios").SCENARIO_CONFIGS)
