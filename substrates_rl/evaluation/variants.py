"""Decides which of an evaluation's populations are seeds of one variant, and may be pooled."""

import collections
import json
import os
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from substrates_rl.config.schema import Config
from substrates_rl.players.populations import LoadedPopulation, is_trained
from substrates_rl.plugins.identity import sources_of
from substrates_rl.runs import variants
from substrates_rl.runs.naming import BEST
from substrates_rl.zoo import ZOO

if TYPE_CHECKING:
    from substrates_rl.runs.population import Population  # It imports torch.


def variant_names(
    sources: Sequence[LoadedPopulation], labels: Sequence[str], played: Sequence[Collection[str]]
) -> list[str]:
    """Names each population's variant. `played` has the substrates that each one played.

    Runs are told apart by the settings that differ among those that played one substrate. So a
    suite, which has settings for each substrate, is one variant. Any other population is its own.
    """
    names = list(labels)
    for is_zoo in (True, False):
        chosen = {
            index: source
            for index, source in enumerate(sources)
            if is_trained(source) and source.reference.is_zoo_agent == is_zoo
        }
        settings = _settings(list(chosen.values()), is_zoo)
        by_substrate = collections.defaultdict(list)
        for index, values in zip(chosen, settings, strict=True):
            for substrate in played[index]:
                by_substrate[substrate].append(values)
        keys = list(
            dict.fromkeys(k for runs in by_substrate.values() for k in variants.differing(runs))
        )
        groups = collections.defaultdict(list)
        for index, values in zip(chosen, settings, strict=True):
            groups[json.dumps([values.get(key) for key in keys])].append((index, values))
        for group in groups.values():
            members = [index for index, _ in group]
            name = ", ".join(variants.describe(group[0][1], keys)) or _shared(labels, members)
            if len(members) == 1 or is_zoo:
                name = labels[members[0]] if len(members) == 1 else ZOO
            for index in members:
                names[index] = name
    return _with_repeats_apart(names, sources, labels, played)


def numbered(names: Sequence[str]) -> list[str]:
    """Makes names distinct, by numbering those that are equal."""
    return [f"{n} ({i})" if names.count(n) > 1 else n for i, n in enumerate(names, 1)]


def _settings(populations: Sequence["Population"], is_zoo: bool) -> list[variants.Settings]:
    if is_zoo:  # Its recipes differ in much, and only their substrates matter.
        return [{"substrate": population.substrate} for population in populations]
    # A run of an earlier release lacks the newer keys, and has their defaults.
    configs = [Config(**population.config) for population in populations]
    runs = []
    for population, config in zip(populations, configs, strict=True):
        playing = sources_of({"network": dict(population.network.settings)})  # It may be edited.
        digests = variants.digests_of(population.sources | playing, population.provenance)
        runs.append(variants.Trained(config.as_dict(), digests))
    return [
        values | {"checkpoint": _checkpoint_name(population, config)}
        for values, population, config in zip(
            variants.settings_of(runs), populations, configs, strict=True
        )
    ]


def _checkpoint_name(population: "Population", config: Config) -> str | int:
    """Seeds with a budget in seconds end at different steps."""
    progress = {"agent_steps": population.agent_steps, "seconds": population.seconds}
    if population.checkpoint_path.name == BEST:
        return "best"
    return "last" if config.share_done(progress) >= 1 else population.agent_steps


def _shared(labels: Sequence[str], members: Sequence[int]) -> str:
    prefix = os.path.commonprefix([labels[index] for index in members])  # noqa: RUF071
    folder = prefix.rpartition("/")[0]
    return f"{folder}/*" if folder else "runs"


def _with_repeats_apart(
    names: Sequence[str],
    sources: Sequence[LoadedPopulation],
    labels: Sequence[str],
    played: Sequence[Collection[str]],
) -> list[str]:
    """A run that repeats another's seed is no new sample, so it stands by itself."""
    taken: set[tuple[str, str, int]] = set()
    result = []
    for name, source, label, substrates in zip(names, sources, labels, played, strict=True):
        seed = source.config["seed"] if is_trained(source) else 0
        places = {(name, substrate, seed) for substrate in substrates}
        result.append(label if places & taken else name)
        taken |= places
    return result
