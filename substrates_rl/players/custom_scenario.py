"""User-defined scenarios, from Python or from a TOML file with the same keys."""

import dataclasses
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import pydantic

from scenarios.spec import NOOP, RANDOM, Scenario
from substrates_rl._util.text_files import read_toml
from substrates_rl.config import game
from substrates_rl.config.relative_paths import with_files_beside
from substrates_rl.config.settings import Count, Settings, SubstrateName, setting
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.populations import PopulationLike, Populations, as_list
from substrates_rl.runs.naming import every_snapshot


class CustomScenario(Settings):
    """A user-defined scenario, for `evaluate`, `watch` and the environments.

    Attributes:
        name: Its name in results.
        substrate: A substrate's name or FILE.py. None selects the population's.
        roles: Each seat's role. None selects the substrate's default roles.
        focal: The number of leading seats that are focal, or a list of seats counted from 0.
        background: The policies that the other seats sample from: "random", "noop", an official
            bot, "run:FOLDER", "FILE.py:factory", a population or a Policy. One of these, a list,
            or a dict of lists by role.
        description: Free text, shown in results.
        substrate_options: The game's parameters, as in a config.
        players: The number of seats, in place of `roles`.
        map: A text file, or text, that replaces the substrate's map.

    Raises:
        InputError: If a field is unknown or its value is invalid.
    """

    name: str = setting("custom", "its name in results; in a file, the file's name by default")
    substrate: SubstrateName | None = setting(None, "left out, the population's")
    roles: tuple[str, ...] | None = setting(None, "each seat's role; left out, the default ones")
    focal: pydantic.StrictInt | tuple[pydantic.StrictInt, ...] = setting(
        1, "how many of the first seats are focal, or a list of seats counted from 0"
    )
    background: Any = setting(
        RANDOM,
        "what the other seats draw from: random, noop, an official bot, run:FOLDER, and in Python "
        "a population or a Policy. One of these, a list, or a table of lists by role",
    )
    description: str = setting("", "shown in results")
    substrate_options: game.SubstrateOptions = game.OPTIONS
    players: Count | None = game.PLAYERS
    map: game.MapText | None = game.MAP

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a scenario from a TOML file.

        Args:
            path: The file. Runs and files that it names are looked for in its folder first.

        Returns:
            The scenario. Its name defaults to the file's stem.

        Raises:
            InputError: If the file cannot be read, or has an unknown key or an invalid value.
        """
        path = Path(path)
        values = {"name": path.stem, **read_toml(path)}
        for key in {"background", "substrate", "map"} & set(values):
            values[key] = with_files_beside(values[key], path.parent, key)
        try:
            return cls(**values)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def resolve(self, default_substrate: str | None) -> Scenario:
        """Checks the scenario against its substrate, and fills in the defaults.

        Args:
            default_substrate: Used if the scenario names no substrate.

        Returns:
            The scenario with every seat's role, and a list of policies for each background role.

        Raises:
            InputError: If there is no substrate, a role or a focal seat is invalid, or a
                background role has no policies.
        """
        if (name := self.substrate or default_substrate) is None:
            raise InputError(f"scenario {self.name!r} names no substrate; add one, or --substrate.")
        substrate = load_substrate(name, self.substrate_options, self.map)
        roles = substrate.check_roles(self.roles, self.players)
        focal = range(self.focal) if isinstance(self.focal, int) else self.focal
        if not focal or any(not 0 <= seat < len(roles) for seat in focal):
            raise InputError(
                f"scenario {self.name!r} has {len(roles)} seats, so focal must be a count from 1 "
                f"to {len(roles)} or list seats from 0 to {len(roles) - 1}, not {self.focal!r}."
            )
        given = self.background
        by_role = given if isinstance(given, Mapping) else dict.fromkeys(roles, given)
        for role in by_role:
            if not isinstance(role, str):
                raise InputError(
                    f"background takes a table by role, such as {{{roles[0]!r}: 'noop'}}, and "
                    f"{role!r} is not a role. Seats of one role all draw from the same list."
                )
            if role not in substrate.valid_roles:
                raise unknown_name("role under background:", role, substrate.valid_roles)
        background = {role: background_entries(entries) for role, entries in by_role.items()}
        is_focal = tuple(seat in focal for seat in range(len(roles)))
        scenario = Scenario(
            self.name, substrate.name, roles, is_focal, background, self.description
        )
        scenario = played_in(substrate, scenario)
        for role in scenario.background_roles:
            if not background.get(role):
                raise InputError(f"scenario {self.name!r} has no background for the role {role!r}.")
        return scenario


def played_in(substrate: Substrate, scenario: Scenario) -> Scenario:
    changes = substrate.changes
    return dataclasses.replace(scenario, substrate_options=changes.options, map=changes.map)


def background_entries(given: Populations) -> list[PopulationLike]:
    """Lists a role's players, with each snapshot of RUN@all."""
    entries: list[PopulationLike] = []
    for entry in every_snapshot(as_list(given)):
        name = entry.strip().lower() if isinstance(entry, str) else ""
        entries.append(name if name in (NOOP, RANDOM) else entry)
    return entries
