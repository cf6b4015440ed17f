"""Groups runs that differ only in their seeds, and names each group by its distinct settings."""

import collections
import dataclasses
import hashlib
import json
from typing import Any

from substrates_rl._util.nesting import flattened
from substrates_rl.analysis.report.run_data import SOCIAL, RunData
from substrates_rl.config.schema import LEARNING_TABLES
from substrates_rl.config.settings import INCIDENTAL
from substrates_rl.plugins.identity import texts_by_place
from substrates_rl.plugins.references import (
    RUN_PREFIX,
    as_text,
    short_name,
    substrate_label,
    without_folder,
)

Measures = dict[str, dict[str, dict[int, float]]]  # By measure, variant and seed.
Labels = dict[tuple[str, str], str]
_OPTIONS = "substrate_options."
FINAL_RETURN = "Final training return"
_PUBLISHED_KEYS = {
    "focal return": "focal_per_capita_return",
    "normalised score": "normalized_score",
    "score": "score",
}


@dataclasses.dataclass
class Variant:
    name: str
    settings: dict[str, Any]  # Those in which the variants of its substrate differ.
    runs: list[RunData]  # One for each seed.

    @property
    def privileged(self) -> bool:
        return self.runs[0].config.observation.privileged

    @property
    def label(self) -> str:
        with_bots = any(run.trained_with_bots for run in self.runs)
        return self.name + " (privileged)" * self.privileged + " (trained with bots)" * with_bots


def group_runs(runs: list[RunData], notes: list[str]) -> dict[str, list[Variant]]:
    """Groups runs into variants, by substrate. Of runs that repeat a seed, the longest is kept."""
    groups: dict[str, dict[str, dict[int, RunData]]] = {}
    labels = _labels(runs)
    for run in runs:
        settings = _settings(run, labels)
        key = json.dumps(settings, sort_keys=True)
        by_seed = groups.setdefault(settings["substrate"], {}).setdefault(key, {})
        if twin := by_seed.get(run.config.seed):
            dropped, run = sorted((run, twin), key=lambda own: len(own.metrics))
            notes.append(f"{dropped.path} repeats the config and seed of {run.path}: left out.")
        by_seed[run.config.seed] = run
    return {
        substrate: _named(
            [[seeds[seed] for seed in sorted(seeds)] for seeds in own.values()], labels
        )
        for substrate, own in groups.items()
    }


def measures(variants: list[Variant], notes: list[str]) -> Measures:
    """Collects the finished runs' measures.

    A scenario's scores count only for the evaluation seed and episode count that most runs share.
    """
    finished = [(v.label, run) for v in variants for run in v.runs if run.finished]
    found: Measures = collections.defaultdict(lambda: collections.defaultdict(dict))

    def add(measure: str, label: str, run: RunData, value: float | None) -> None:
        if value is not None:
            found[measure][label][run.config.seed] = value

    for label, run in finished:
        add(FINAL_RETURN, label, run, run.final())
        for name in SOCIAL:
            add(f"Final training {name}", label, run, run.final(name))
        for name, value in run.final_measures().items() if run.config.measures else ():
            add(f"Final {name}", label, run, value)
    events = [run.final_events() for _, run in finished]
    for name in sorted({name for own in events for name in own}):
        for (label, run), counts in zip(finished, events, strict=True):
            if run.config.count_events and run.final() is not None:
                add(f"Final count of {name}", label, run, counts.get(name, 0))
    names = _scenario_names([run for _, run in finished])
    protocols = collections.Counter(
        key
        for _, run in finished
        for key in {(names[s.scenario, s.sha256], s.seed, s.episodes): 0 for s in run.scores}
    )
    for scenario in dict.fromkeys(name for name, _, _ in protocols):
        _, seed, episodes = max(
            (key for key in protocols if key[0] == scenario),
            key=lambda key: (protocols[key], key[2]),
        )
        for label, run in finished:
            own = {
                (s.seed, s.episodes): s
                for s in run.scores
                if names[s.scenario, s.sha256] == scenario
            }
            if score := own.get((seed, episodes)):
                add(f"{scenario}: focal return", label, run, score.focal_return)
                add(f"{scenario}: normalised score", label, run, score.normalised)
                add(f"{scenario}: score", label, run, score.score)
                for name, mean in score.measures.items():
                    add(f"{scenario}: {name}", label, run, mean)
            elif own:
                notes.append(
                    f"{run.path} played other episodes of {scenario} than the rest, so that score "
                    f"is left out. Evaluate it with --seed {seed} --episodes {episodes}."
                )
    return found


def published_lines(variants: list[Variant]) -> dict[str, dict[str, float]]:
    """Returns the published agents' figures, by measure and agent."""
    lines: dict[str, dict[str, float]] = collections.defaultdict(dict)
    runs = [run for variant in variants for run in variant.runs if run.finished]
    names = _scenario_names(runs)
    for score in (score for run in runs for score in run.scores):
        for agent, own in score.published.items():
            for measure, key in _PUBLISHED_KEYS.items():
                if (value := own.get(key, own["normalized_score"])) is not None:
                    lines[f"{names[score.scenario, score.sha256]}: {measure}"][agent] = value
    return lines


def _settings(run: RunData, labels: Labels) -> dict[str, Any]:
    """Returns the flattened config, with files and co-players named by their content."""

    def named(place: str, value: Any) -> Any:
        if isinstance(value, list):
            return [named(f"{place}.{index}", item) for index, item in enumerate(value)]
        return labels.get(_identity(run, place), without_folder(value))

    flat = flattened(run.config.as_dict())
    if text := flat.get("map"):
        rows = text.splitlines()
        digest = hashlib.sha256(text.encode()).hexdigest()[:6]
        flat["map"] = f"{max(map(len, rows))}x{len(rows)}-{digest}"
    flat["players"] = len(flat.get("roles") or ())  # Whether it was given or not.
    return {key: named(key, value) for key, value in flat.items() if key not in INCIDENTAL}


def _identity(run: RunData, place: str) -> tuple[str, str]:
    """Returns the content hash at `place`, and the name that is imported from that content."""
    if place not in run.digests:
        return "", ""
    text = texts_by_place(run.config.as_dict()).get(place, "")
    return run.digests[place], "" if text.startswith(RUN_PREFIX) else short_name(text)


def _labels(runs: list[RunData]) -> Labels:
    """Labels each distinct content. Different files of one name get a hash prefix appended."""
    labels: Labels = {}
    for run in runs:
        for place, text in texts_by_place(run.config.as_dict()).items():
            if place in run.digests:
                name = substrate_label(text) if place == "substrate" else as_text(text)
                labels.setdefault(_identity(run, place), name)
    counts = collections.Counter(labels.values())
    for run in runs:  # A stock substrate has no digest, and keeps its plain name.
        counts[run.config.substrate] += "substrate" not in run.digests
    return {
        key: name if counts[name] == 1 else f"{name}-{key[0][:6]}" for key, name in labels.items()
    }


def _scenario_names(runs: list[RunData]) -> dict[tuple[str, str | None], str]:
    """Names each scenario. Different scenarios of one name get a hash prefix appended."""
    found = dict.fromkeys((score.scenario, score.sha256) for run in runs for score in run.scores)
    counts = collections.Counter(name for name, own in found if own)
    return {
        (name, own): f"{name}-{own[:6]}" if own and counts[name] > 1 else name
        for name, own in found
    }


def _named(groups: list[list[RunData]], labels: Labels) -> list[Variant]:
    settings = [_settings(runs[0], labels) for runs in groups]
    differing = _differing(settings)
    variants = []
    for runs, own in zip(groups, settings, strict=True):
        given = runs[0].variant
        namesakes = [s for r, s in zip(groups, settings, strict=True) if r[0].variant == given]
        keys = _differing(namesakes) if given else differing
        keys = [key for key in keys if key in own or key.partition(".")[0] not in LEARNING_TABLES]
        keys = [key for key in keys if key != "roles" or "players" not in keys]
        parts = [f"{_short_key(key, keys)}={_shown(key, own.get(key))}" for key in keys]
        name = ", ".join([given, *parts] if given else parts) or own.get("network.encoder", "run")
        variants.append(Variant(name, {key: own.get(key) for key in differing}, runs))
    return variants


def _short_key(key: str, keys: list[str]) -> str:
    last = key.rpartition(".")[2]
    is_unique = sum(own.rpartition(".")[2] == last for own in keys) == 1
    return last if is_unique else key.removeprefix(_OPTIONS)


def _shown(key: str, value: Any) -> str:
    if key.startswith(_OPTIONS) or key == "map":
        return "default" if value is None else str(value)
    return as_text(value)


def _differing(settings: list[dict[str, Any]]) -> list[str]:
    """Returns the keys whose values differ. A key that another algorithm lacks does not count."""

    def differs(key: str) -> bool:
        is_an_algorithms = key.partition(".")[0] in LEARNING_TABLES
        values = [own.get(key) for own in settings if key in own or not is_an_algorithms]
        return any(value != values[0] for value in values)

    return list(filter(differs, dict.fromkeys(key for own in settings for key in own)))
