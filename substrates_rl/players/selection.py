"""Finds scenarios by name, file or group."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path

from scenarios.spec import BUILT_IN_NAMES, Scenario, built_in_scenarios, official_scenarios
from substrates_rl.engine.catalogue import LAB2D_PLAYERS, load_substrate
from substrates_rl.engine.content import content_root
from substrates_rl.engine.upstream import import_upstream
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.custom_scenario import CustomScenario
from substrates_rl.players.sources import PolicyPopulation

Choice = str | os.PathLike[str] | CustomScenario | Scenario
BUILT_IN, OFFICIAL = "built_in", "official"


def all_official() -> dict[str, Scenario]:
    return _official_in(content_root())


def official_for(substrate: str) -> list[Scenario]:
    if substrate in LAB2D_PLAYERS:  # These must work without the content.
        return []
    return [scenario for scenario in all_official().values() if scenario.substrate == substrate]


def find_scenario(
    choice: Choice, substrate: str | None, roles: Sequence[str] | None = None
) -> Scenario:
    """Resolves one choice to a scenario.

    `substrate` and `roles` apply to a built-in scenario, unless it is named `SUBSTRATE:NAME`.
    """
    if isinstance(choice, Scenario):
        return choice
    if isinstance(choice, CustomScenario):
        return choice.resolve(substrate)
    if not isinstance(choice, str) or choice.lower().endswith(".toml") or Path(choice).is_file():
        return CustomScenario.load(choice).resolve(substrate)
    owner, _, name = choice.strip().rpartition(":")
    if (name := name.lower()) in BUILT_IN_NAMES:
        loaded = load_substrate(owner or _required(substrate, name))
        own_roles = roles if loaded.name == substrate else None
        return built_in_scenarios(loaded.name, loaded.check_roles(own_roles))[name]
    official = {} if substrate in LAB2D_PLAYERS else all_official()
    if name not in official:
        hint = "`substrates-rl list scenarios` shows them all."
        raise unknown_name("scenario", choice, [*official, *BUILT_IN_NAMES], hint)
    return official[name]


def select_scenarios(
    choices: Sequence[Choice], substrate: str | None, roles: Sequence[str] | None
) -> list[tuple[Scenario, bool]]:
    """Expands the choices to distinct scenarios, each with whether it was named directly."""
    selected: dict[tuple[str, str], tuple[Scenario, bool]] = {}
    for choice in choices:
        if choice == OFFICIAL:
            found = official_for(substrate) if substrate else list(all_official().values())
        elif choice == BUILT_IN:
            name = _required(substrate, "the built-in scenarios")
            found = [find_scenario(member, name, roles) for member in BUILT_IN_NAMES]
        else:
            found = [find_scenario(choice, substrate, roles)]
        for scenario in found:
            earlier, was_named = selected.get(
                (scenario.substrate, scenario.name), (scenario, False)
            )
            if earlier != scenario:
                raise InputError(f"two scenarios are called {scenario.name!r}; rename one.")
            named = was_named or choice not in (OFFICIAL, BUILT_IN)
            selected[scenario.substrate, scenario.name] = scenario, named
    return list(selected.values())


def trained_roles(source: object) -> Sequence[str] | None:
    """Returns the seats' roles in a run's training, which its built-in scenarios use too."""
    return None if isinstance(source, PolicyPopulation) else getattr(source, "seat_roles", None)


def _required(substrate: str | None, what: str) -> str:
    if substrate is None:
        raise InputError(f"name a substrate for {what} with --substrate NAME (Python: substrate=).")
    return substrate


@functools.cache
def _official_in(root: Path) -> dict[str, Scenario]:
    return official_scenarios(import_upstream(root, "configs.scenarios").SCENARIO_CONFIGS)
