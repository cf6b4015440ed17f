"""Runs a user's substrate file, in the style of any Melting Pot release."""

import sys
import types
from pathlib import Path
from typing import Any

from substrates_rl import plugins
from substrates_rl._util import files
from substrates_rl._util.wording import counted
from substrates_rl.engine import upstream
from substrates_rl.engine.changes import Changes
from substrates_rl.engine.held_generators import (
    Generator,
    following,
    global_generators,
    held_generators,
)
from substrates_rl.engine.seeded_calls import call_seeded, equal_states
from substrates_rl.engine.substrate import MOST_PLAYERS, in_proportion
from substrates_rl.errors import InputError
from substrates_rl.plugins.neighbours import imported_neighbours

DEFAULT_ROLE = "default"


class ConfigFile:
    """A file with `get_config()`, and either `build(roles, config)` or `config.lab2d_settings`.

    Attributes:
        config: What `get_config` returned.
        has_drawn: Whether the last definition depended on random numbers.
    """

    def __init__(self, reference: str, root: Path, changes: Changes) -> None:
        self._reference, self._root, self._changes = reference, root, changes
        self.path, self._function = plugins.split_reference(reference)
        self._neighbours = {files.shipped(path) for path in imported_neighbours(self.path)}
        had_torch = "torch" in sys.modules
        call = other = call_seeded(self._load, 0)
        if call.moved or call.took_entropy or had_torch != ("torch" in sys.modules):
            other, call = call_seeded(self._load, 1), call_seeded(self._load, 0)
        # A generator that ends in the same state under two seeds was seeded by the file.
        self._seeded_states = call.result & other.result
        seeded_globals = equal_states(call.moved, other.moved)
        self._draws_on_load = call.took_entropy or call.moved.keys() != seeded_globals.keys()
        self.has_drawn = self._has_built = False

    def roles(self) -> tuple[tuple[str, ...], frozenset[str]]:
        """Returns the default roles and the valid ones. Older configs only count their players."""
        settings = getattr(self.config, "lab2d_settings", {})
        count = getattr(self.config, "num_players", 0)
        count = settings.get("numPlayers", count)
        if max(int(count), len(getattr(self.config, "default_player_roles", ()))) > MOST_PLAYERS:
            raise InputError(f"the config in {self.path} has more than {MOST_PLAYERS} players.")
        valid = frozenset(getattr(self.config, "valid_roles", ()))
        role = min(valid) if len(valid) == 1 else DEFAULT_ROLE
        if not (
            default := tuple(getattr(self.config, "default_player_roles", (role,) * int(count)))
        ):
            raise InputError(
                f"the config in {self.path} has no players. Set default_player_roles, or "
                "numPlayers in lab2d_settings."
            )
        if not self._builder and not _has_avatar_prefab(settings):  # Its avatars are already made.
            default = in_proportion(default, int(settings.get("numPlayers", len(default))))
        return default, valid or frozenset(default)

    def definition(self, roles: tuple[str, ...], seed: int) -> Any:
        """Returns the level's nested settings for the episode with this seed."""

        def build() -> Any:
            seeded = self._generators
            if self._draws_on_load:
                self._load()
                every = *self._generators, *global_generators()
                seeded = [one for one in every if one.fingerprint() in self._seeded_states]
            with following(seed, seeded):
                return self._build(roles)

        call = call_seeded(build, seed)
        if not self._has_built:  # The first build may make a generator, and keep it.
            self._has_built, known = True, len(self._generators)
            if len(self._find_generators()) > known:
                call = call_seeded(build, seed)
        self.has_drawn = bool(call.moved or call.took_entropy or self._generators)
        if not hasattr(call.result, "keys") or not {"levelName", "simulation"} <= set(call.result):
            raise InputError(
                f"the settings from {self.path} must be a dict with a levelName and a simulation."
            )
        return call.result

    def _find_generators(self) -> list[Generator]:
        self._generators: list[Generator] = held_generators(
            [self._module, self.config], self._neighbours
        )
        return self._generators

    def _load(self) -> set[bytes]:
        """Runs the file, and returns the fingerprints of the generators' states after that."""
        redirect = upstream.redirect(self._root, str(self.path))
        upstream.new_copy(self._root, str(self.path))
        self._module = plugins.import_reference(self._reference, redirect, again=True)
        with plugins.plugin_errors(self._reference, f"run {self._function}()"):
            config = getattr(self._module, self._function)()
        self.config: Any = types.SimpleNamespace(**config) if isinstance(config, dict) else config
        self._changes.edit_config(self.config)
        self._builder = getattr(self._module, "build", None) or getattr(
            self.config, "lab2d_settings_builder", None
        )
        is_inherited = getattr(self._builder, "__module__", "").startswith("_meltingpot_")
        if is_inherited and hasattr(self.config, "lab2d_settings"):
            self._builder = None  # Melting Pot's builders would ignore those settings.
        if not callable(self._builder) and not hasattr(self.config, "lab2d_settings"):
            raise InputError(
                f"{self.path} must define build(roles, config), as Melting Pot's configs do, or "
                "its config must hold lab2d_settings."
            )
        return {one.fingerprint() for one in (*self._find_generators(), *global_generators())}

    def _build(self, roles: tuple[str, ...]) -> Any:
        if callable(self._builder):
            expected = f"run build(roles, config) for {counted(len(roles), 'player')}"
            with plugins.plugin_errors(self._reference, expected):
                return self._builder(roles=roles, config=self.config)
        settings, players = dict(self.config.lab2d_settings), len(self.roles()[0])
        if len(roles) != players and not _has_avatar_prefab(settings):
            raise InputError(
                f"lab2d_settings in {self.path} has avatars for {players} players, not "
                f"{len(roles)}. Leave roles out, or define build(roles, config)."
            )
        return settings | {"numPlayers": len(roles)}


def _has_avatar_prefab(settings: Any) -> bool:
    return "avatar" in settings.get("simulation", {}).get("prefabs", {})
