"""Groups runs that differ only in their seeds, and labels each group."""

import dataclasses
import json

from substrates_rl.analysis.report.run_data import RunData
from substrates_rl.runs.provenance import Provenance, pooled
from substrates_rl.runs.variants import (
    Settings,
    Trained,
    describe,
    differing,
    digests_of,
    settings_of,
)


@dataclasses.dataclass
class Variant:
    name: str
    settings: Settings  # Those in which the variants of its substrate differ.
    runs: list[RunData]  # One for each seed.

    @property
    def privileged(self) -> bool:
        return self.runs[0].config.observation.privileged

    @property
    def provenance(self) -> Provenance:
        return pooled(run.provenance for run in self.runs)

    @property
    def label(self) -> str:
        origins = dict.fromkeys(name for run in self.runs for name in run.provenance.origin[:1])
        marks = {
            f"from {', '.join(origins)}": any(name not in self.name for name in origins),
            "privileged": self.privileged,
            "trained with bots": any(run.provenance.trained_with_bots for run in self.runs),
        }
        return self.name + "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def group_runs(runs: list[RunData], notes: list[str]) -> dict[str, list[Variant]]:
    """Groups runs into variants, by substrate. Of runs that repeat a seed, the longest is kept."""
    trained = [Trained(r.config.as_dict(), digests_of(r.sources, r.provenance)) for r in runs]
    groups: dict[str, dict[str, tuple[Settings, dict[int, RunData]]]] = {}
    for run, settings in zip(runs, settings_of(trained), strict=True):
        key = json.dumps(settings, sort_keys=True)
        _, by_seed = groups.setdefault(settings["substrate"], {}).setdefault(key, (settings, {}))
        if twin := by_seed.get(run.config.seed):
            dropped, run = sorted((run, twin), key=lambda either: len(either.metrics))
            notes.append(f"{dropped.path} repeats the config and seed of {run.path}: left out.")
        by_seed[run.config.seed] = run
    return {
        substrate: _named(
            [(settings, [seeds[s] for s in sorted(seeds)]) for settings, seeds in alike.values()]
        )
        for substrate, alike in groups.items()
    }


def _named(groups: list[tuple[Settings, list[RunData]]]) -> list[Variant]:
    """A sweep's name for a variant comes first, and then what tells it from its namesakes."""
    keys, variants = differing([settings for settings, _ in groups]), []
    for settings, runs in groups:
        if given := runs[0].variant:
            namesakes = [other for other, [run, *_] in groups if run.variant == given]
            parts = [given, *describe(settings, differing(namesakes))]
        else:
            parts = describe(settings, keys)
        name = ", ".join(parts) or settings.get("network.encoder", "run")
        variants.append(Variant(name, {key: settings.get(key) for key in keys}, runs))
    return variants
