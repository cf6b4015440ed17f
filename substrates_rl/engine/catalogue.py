"""Finds substrates by name."""

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from substrates_rl import plugins
from substrates_rl._util.wording import shown
from substrates_rl.engine import limits
from substrates_rl.engine.changes import Changes
from substrates_rl.engine.content import content_root, tree_sha256
from substrates_rl.engine.level import Outcome, SpawnError
from substrates_rl.engine.maps import first_places
from substrates_rl.engine.melting_pot import MeltingPotSubstrate
from substrates_rl.engine.option_rules import check_rules
from substrates_rl.engine.options import checked_options
from substrates_rl.engine.own_substrate import OwnSubstrate
from substrates_rl.engine.substrate import Lab2dSubstrate, Substrate
from substrates_rl.engine.upstream import import_upstream, tree_around
from substrates_rl.errors import InputError, RunError, unknown_name
from substrates_rl.plugins.identity import source_of

# The levels take any number of players; these are the numbers in their Melting Pot namesakes.
LAB2D_PLAYERS = {"lab2d/clean_up": 7, "lab2d/commons_harvest": 7, "lab2d/running_with_scissors": 2}
_MOST_VARIANTS = 16  # Kept loaded. A sweep may have thousands.
_TRIAL_STEPS = 100


def melting_pot_names() -> list[str]:
    return sorted(import_upstream(content_root(), "configs.substrates").SUBSTRATES)


def substrate_names() -> list[str]:
    """Lists the built-in substrates. The first use downloads Melting Pot's content.

    Returns:
        Melting Pot's substrates in alphabetical order, then the `lab2d/` levels.

    Raises:
        RunError: If the content is not in the cache and cannot be downloaded.
    """
    return [*melting_pot_names(), *LAB2D_PLAYERS]


def load_substrate(
    name: str, options: Mapping[str, Any] | None = None, map_text: str | None = None
) -> Substrate:
    """Loads a substrate by its name, in any letter case, or from the user's FILE.py.

    With `options` or `map_text` it is a variant, unless they repeat the substrate's own.
    """
    limits.check_map(map_text or "", "the map")
    substrate = _load_unchanged(name)
    if options:
        label = shown(substrate.name)
        options = checked_options(options, _option_defaults(substrate), label)
        limits.check_options(options)
        if isinstance(substrate, MeltingPotSubstrate) and not substrate.source()["content"]:
            check_rules(options, _option_defaults(substrate))
    if map_text and not _differs(substrate, map_text):
        map_text = None
    changes = Changes(options or {}, map_text)
    return _load_variant(substrate, changes) if changes else substrate


@functools.cache
def _option_defaults(substrate: Substrate) -> dict[str, Any]:
    return substrate.option_defaults()


@functools.lru_cache(_MOST_VARIANTS)
def _differs(substrate: Substrate, map_text: str) -> bool:
    """Checks a map's characters, and returns whether it differs from the substrate's."""
    original, prefabs = substrate.map_text()
    if unknown := first_places(map_text, {*prefabs, *original, " "}):
        raise InputError(
            f"the map has {unknown[0]}, which {shown(substrate.name)} has no prefab for. "
            f"`substrates-rl list map --substrate {shown(substrate.name)}` shows its characters."
        )
    rows = [[row.rstrip() for row in text.splitlines()] for text in (original, map_text)]
    return rows[0] != rows[1] or substrate.draws_settings()


@functools.lru_cache(_MOST_VARIANTS)
def _load_variant(substrate: Substrate, changes: Changes) -> Substrate:
    """Builds the variant and tries its actions, since the Lua checks a value only as it uses it."""
    try:
        variant = substrate.changed(changes)
        _play_briefly(variant, _TRIAL_STEPS if changes.edits_objects else 1)
    except SpawnError:
        raise
    except (InputError, RunError) as error:
        cause = str(error).replace(f"{substrate.name} with {changes}", "it")
        raise InputError(
            f"{shown(substrate.name)} cannot be played with {changes}: {cause}"
        ) from error
    return variant


def _play_briefly(substrate: Substrate, steps: int) -> None:
    level = substrate.level(substrate.probe_roles)
    level.reset(0)
    for key in substrate.published_observations:  # The next step raises their failures.
        level.observe_all(key)
    shape = steps, len(substrate.probe_roles)
    for actions in np.random.default_rng(0).integers(len(substrate.action_set), size=shape):
        if level.step(actions) is not Outcome.RUNNING:
            return


def _load_unchanged(name: str) -> Substrate:
    if not isinstance(name, str):
        raise InputError(f"a substrate is given by its name or as 'FILE.py', not as {name!r}.")
    if plugins.is_reference(name):
        reference = plugins.absolute_reference(plugins.substrate_reference(name))
        fork = tree_around(plugins.split_reference(reference)[0])
        digests = (*source_of(reference).values(), tree_sha256(fork) if fork else "")
        return _load_own(reference, content_root(), digests)
    key = name.strip().lower()
    if key in LAB2D_PLAYERS:
        return _load_lab2d(key)
    names = list(LAB2D_PLAYERS) if key.startswith("lab2d/") else substrate_names()
    if key not in names:
        raise unknown_name("substrate", name, names, "`substrates-rl list` shows them all.")
    return _load_melting_pot(key, content_root())


@functools.cache
def _load_lab2d(name: str) -> Substrate:
    return Lab2dSubstrate(name, LAB2D_PLAYERS[name])


@functools.cache
def _load_melting_pot(name: str, root: Path) -> Substrate:
    return MeltingPotSubstrate(name, root)


@functools.cache
def _load_own(reference: str, root: Path, digests: tuple[str, ...]) -> Substrate:
    """Loads a user's substrate. `digests` is in the cache key, so an edited file is reloaded."""
    return OwnSubstrate(reference, root)
