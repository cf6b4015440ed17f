"""Collects what a report compares: the last figures of training, and the scenarios' scores."""

import collections
import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from scenarios.scoring import Sample
from substrates_rl.analysis.report.evaluations import FOCAL_RETURN, Row, Score
from substrates_rl.analysis.report.run_data import SOCIAL, RunData
from substrates_rl.analysis.report.scenario_names import by_scenario
from substrates_rl.analysis.report.variants import Variant
from substrates_rl.analysis.statistics import as_sample

FINAL_RETURN = "Final training return"
_ROUNDING = 1e-8


class Measure(NamedTuple):
    by_variant: dict[str, Sample]  # Each by seed.
    published: dict[str, float]  # By agent.
    is_clipped: bool = False  # To [0, 1].


def measures(
    variants: list[Variant], scores: Sequence[Score], notes: list[str]
) -> dict[str, Measure]:
    """Collects the finished runs' measures, by name."""
    finished = [(v.label, run) for v in variants for run in v.runs if run.finished]
    found, labels = _of_training(finished), {run.path: label for label, run in finished}
    for scenario, played in by_scenario([s for s in scores if s.run.path in labels]).items():
        newest = {score.run.path: score for score in _comparable(scenario, played, notes)}
        chosen = [(label, newest[path]) for path, label in labels.items() if path in newest]
        found |= {f"{scenario}: {name}": measure for name, measure in _of_scenario(chosen).items()}
    return found


def _of_training(finished: list[tuple[str, RunData]]) -> dict[str, Measure]:
    found: dict[str, dict[str, dict[int, float]]] = collections.defaultdict(dict)

    def add(measure: str, label: str, run: RunData, value: float | None) -> None:
        if value is not None:
            found[measure].setdefault(label, {})[run.config.seed] = value

    for label, run in finished:
        add(FINAL_RETURN, label, run, run.final())
        for name in SOCIAL:
            add(f"Final training {name}", label, run, run.final(name))
        for name, value in run.final_means("measures").items() if run.config.measures else ():
            add(f"Final {name}", label, run, value)
    events = [run.final_means("events") for _, run in finished]
    for name in sorted({name for counts in events for name in counts}):
        for (label, run), counts in zip(finished, events, strict=True):
            if run.config.count_events and run.final() is not None:
                add(f"Final count of {name}", label, run, counts.get(name, 0))
    return {
        name: Measure({label: as_sample(seeds) for label, seeds in by_variant.items()}, {})
        for name, by_variant in found.items()
    }


def _comparable(scenario: str, played: list[Score], notes: list[str]) -> list[Score]:
    """Keeps the scores with the evaluation seed and the episode count that most runs share."""
    protocols = collections.defaultdict(list)
    for score in played:
        protocols[score.seed, score.scenario["episodes"]].append(score)
    runs = {key: {score.run.path for score in scores} for key, scores in protocols.items()}
    seed, episodes = max(protocols, key=lambda key: (len(runs[key]), key[1]))
    for path in sorted({score.run.path for score in played} - runs[seed, episodes]):
        notes.append(
            f"{path} played other episodes of {scenario} than the rest, so that score is left "
            f"out. Evaluate it with --seed {seed} --episodes {episodes}."
        )
    return protocols[seed, episodes]


def _of_scenario(chosen: list[tuple[str, Score]]) -> dict[str, Measure]:
    # All runs get one scale, though some may have been evaluated without the published results.
    rows = [score.scenario for _, score in chosen]
    published: dict[str, Row] = next(filter(None, (row.get("published") for row in rows)), {})
    scales = {FOCAL_RETURN: float, **_scales([*published.values(), *rows])}
    others = dict.fromkeys(name for _, score in chosen for name in score.values)
    has_episodes, found = all(score.has_episodes for _, score in chosen), {}
    for name in scales | others:
        by_variant: dict[str, dict[int, list[float | None]]] = collections.defaultdict(dict)
        for label, score in chosen:
            values = score.values.get(FOCAL_RETURN if name in scales else name, [])
            if known := [value for value in values if value is not None]:
                mean: list[float | None] = [sum(known) / len(known)]
                by_variant[label][score.run.config.seed] = values if has_episodes else mean
        rescale = scales.get(name, float)
        samples = {k: Sample(seeds, rescale, has_episodes) for k, seeds in by_variant.items()}
        lines = {
            agent: rescale(figures["focal_per_capita_return"])
            for agent, figures in published.items()
            if name in scales
        }
        if samples:
            found[name] = Measure(samples, lines, name == "score" and name in scales)
    return found


def _scales(rows: list[Row]) -> dict[str, Callable[[float], float]]:
    """Recovers a scenario's normalisation from returns whose scores are known."""
    known = [(row["focal_per_capita_return"], row.get("normalized_score")) for row in rows]
    points = sorted((x, y) for x, y in known if y is not None)
    if points and points[0][0] != points[-1][0]:
        normalised = functools.partial(_on_line, points[0], points[-1])
        return {"normalised score": normalised, "score": lambda x: min(max(normalised(x), 0), 1)}
    if not points and rows[0].get("score") is not None:  # All published runs are equal.
        return {"score": lambda x: float(x >= rows[0]["focal_per_capita_return"] - _ROUNDING)}
    return {}


def _on_line(first: tuple[float, float], last: tuple[float, float], x: float) -> float:
    return first[1] + (x - first[0]) * (last[1] - first[1]) / (last[0] - first[0])
