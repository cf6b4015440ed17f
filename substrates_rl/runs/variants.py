"""Tells runs apart by the settings that decide what they learn, and names them by those."""

import collections
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from substrates_rl._util.nesting import flattened
from substrates_rl.config.schema import LEARNING_TABLES
from substrates_rl.config.settings import INCIDENTAL
from substrates_rl.plugins.identity import Sources, digest, texts_by_place
from substrates_rl.plugins.references import (
    as_text,
    is_reference,
    short_name,
    substrate_label,
    without_folder,
)
from substrates_rl.runs.provenance import Provenance

Settings = dict[str, Any]  # By dotted key. The seeds of one variant have equal ones.
_Labels = dict[tuple[str, str], str]
_OPTIONS = "substrate_options."


class Trained(NamedTuple):
    config: dict[str, Any]  # As `Config.as_dict` gives it in this release.
    digests: Mapping[str, str]  # From `digests_of`.


def digests_of(sources: Sources, provenance: Provenance) -> dict[str, str]:
    """Returns the hashes of the user's code, the co-players and the origin, by config key."""
    found = {place: digest(source) for place, source in sources.items()}
    return {k: x for k, x in (found | {"init_from": provenance.origin_sha256 or ""}).items() if x}


def settings_of(runs: Sequence[Trained]) -> list[Settings]:
    """Flattens each run's config. Files and other runs are named by their content."""
    labels = _labels(runs)
    return [_settings(run, labels) for run in runs]


def differing(settings: Sequence[Settings]) -> list[str]:
    """Returns the keys whose values differ. A key that another algorithm lacks does not count."""

    def differs(key: str) -> bool:
        is_an_algorithms = key.partition(".")[0] in LEARNING_TABLES
        values = [run.get(key) for run in settings if key in run or not is_an_algorithms]
        return any(value != values[0] for value in values)

    return list(filter(differs, dict.fromkeys(key for run in settings for key in run)))


def describe(settings: Settings, keys: Sequence[str]) -> list[str]:
    """Gives the values of `keys` as KEY=VALUE, each key as short as it can be."""
    keys = [key for key in keys if key in settings or key.partition(".")[0] not in LEARNING_TABLES]
    keys = [key for key in keys if key != "roles" or "players" not in keys]
    return [f"{_short_key(key, keys)}={_shown(key, settings.get(key))}" for key in keys]


def map_label(text: str) -> str:
    rows = text.splitlines()
    return f"{max(map(len, rows))}x{len(rows)}-{hashlib.sha256(text.encode()).hexdigest()[:6]}"


def _settings(run: Trained, labels: _Labels) -> Settings:
    def named(place: str, value: Any) -> Any:
        if isinstance(value, list):
            return [named(f"{place}.{index}", item) for index, item in enumerate(value)]
        return labels.get(_identity(run, place), without_folder(value))

    flat = flattened(run.config)
    if text := flat.get("map"):
        flat["map"] = map_label(text)
    flat["players"] = len(flat.get("roles") or ())  # Whether it was given or not.
    return {key: named(key, value) for key, value in flat.items() if key not in INCIDENTAL}


def _identity(run: Trained, place: str) -> tuple[str, str]:
    """Returns the content hash at `place`, and the name that is imported from that content."""
    if place not in run.digests:
        return "", ""
    text = texts_by_place(run.config).get(place, "")
    return run.digests[place], short_name(text) if is_reference(text) else ""


def _labels(runs: Sequence[Trained]) -> _Labels:
    """Labels each distinct content. Different files of one name get a hash prefix appended."""
    labels: _Labels = {}
    for run in runs:
        for place, text in texts_by_place(run.config).items():
            if place in run.digests:
                name = substrate_label(text) if place == "substrate" else as_text(text)
                labels.setdefault(_identity(run, place), name)
    counts = collections.Counter(labels.values())
    for run in runs:  # A stock substrate has no digest, and keeps its plain name.
        counts[run.config["substrate"]] += "substrate" not in run.digests
    return {
        key: name if counts[name] == 1 else f"{name}-{key[0][:6]}" for key, name in labels.items()
    }


def _short_key(key: str, keys: Sequence[str]) -> str:
    last = key.rpartition(".")[2]
    is_unique = sum(other.rpartition(".")[2] == last for other in keys) == 1
    return last if is_unique else key.removeprefix(_OPTIONS)


def _shown(key: str, value: Any) -> str:
    if key.startswith(_OPTIONS) or key == "map":
        return "default" if value is None else str(value)
    return as_text(value)
