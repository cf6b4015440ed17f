"""Identifies a config's code and co-players by their content, whatever their paths."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from substrates_rl._util import files
from substrates_rl._util.nesting import flattened
from substrates_rl.plugins.code_hash import code_sha256
from substrates_rl.plugins.neighbours import imported_neighbours
from substrates_rl.plugins.objects import given_objects
from substrates_rl.plugins.references import is_reference, references_in, split_reference

Source = dict[str, str]  # The sha256 of each part: the keys below, or a neighbour's relative path.
Sources = dict[str, Source]  # By place in the config, such as "network.encoder".
MAIN_FILE, CLASS, WEIGHTS = "file", "class", "weights"


def fingerprints(value: Any) -> dict[str, str]:
    """Returns the sha256 of each user file that plain data refers to, by path."""
    copies = {
        (path := split_reference(name)[0]): files.shipped(path) for name in references_in(value)
    }
    return {str(path): files.sha256(copy) for path, copy in copies.items() if copy.is_file()}


def sources_of(config: Mapping[str, Any]) -> Sources:
    """Hashes the code behind each reference in a config, given as plain data."""
    return {
        place: source
        for place, text in texts_by_place(config).items()
        if is_reference(text) and (source := source_of(text))
    }


def source_of(reference: str) -> Source:
    """Hashes the file that a reference names, the neighbours that it imports, and a given class."""
    path, source = Path(reference.rpartition(":")[0] or reference).expanduser().resolve(), {}
    if files.shipped(path).is_file():
        names = {os.path.relpath(file, path.parent): file for file in imported_neighbours(path)}
        source = {
            name: files.sha256(files.shipped(file))
            for name, file in {MAIN_FILE: path, **names}.items()
        }
    if isinstance(given := given_objects(reference).get(reference), type):
        source[CLASS] = code_sha256(given)
    return source


def texts_by_place(config: Mapping[str, Any]) -> dict[str, str]:
    """Returns a config's strings by dotted key. A list's items are numbered, as in `heads.0`."""
    places: dict[str, Any] = {}
    for key, value in flattened(dict(config)).items():
        places |= (
            {f"{key}.{i}": x for i, x in enumerate(value)}
            if isinstance(value, list | tuple)
            else {key: value}
        )
    if "reward.0" in places:  # A reward keeps its place when other terms are put after it.
        places["reward"] = places.pop("reward.0")
    return {place: value for place, value in places.items() if isinstance(value, str)}


def changed_part(before: Source, after: Source) -> str | None:
    """Returns the name of a part that both sources record with different hashes, or None.

    A class that was given in Python is compared alone, since the rest of its script may change.
    """
    shared = [CLASS] if CLASS in before and CLASS in after else sorted(before.keys() & after.keys())
    return next((part for part in shared if before[part] != after[part]), None)


def digest(source: Source) -> str:
    """Returns one hash for all parts, or "" if the source has no user content."""
    parts = [source[CLASS]] if CLASS in source else sorted(filter(None, source.values()))
    return hashlib.sha256(" ".join(parts).encode()).hexdigest() if parts else ""


def describe_change(text: str, part: str) -> str:
    """Describes the changed `part` of the config value `text`, for a message."""
    if part in (MAIN_FILE, CLASS, WEIGHTS):
        return text
    return f"the {part} of {text}" if "." not in part else f"{part}, which {text} imports,"
