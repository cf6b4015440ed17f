"""Finds substrates by name."""

import functools
from pathlib import Path

from substrates_rl import plugins
from substrates_rl.engine.content import content_root, tree_sha256
from substrates_rl.engine.melting_pot import MeltingPotSubstrate
from substrates_rl.engine.own_substrate import OwnSubstrate
from substrates_rl.engine.substrate import Lab2dSubstrate, Substrate
from substrates_rl.engine.upstream import import_upstream, tree_around
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.plugins.identity import source_of

# The levels take any number of players; these are the numbers in their Melting Pot namesakes.
LAB2D_PLAYERS = {"lab2d/clean_up": 7, "lab2d/commons_harvest": 7, "lab2d/running_with_scissors": 2}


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


def load_substrate(name: str) -> Substrate:
    """Loads a substrate by its name, in any letter case, or from the user's FILE.py."""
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
