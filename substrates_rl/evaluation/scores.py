"""Computes the scores of scenarios, substrates and the suite, over episodes and training runs."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from scenarios.baselines import Baselines
from scenarios.scoring import Estimate, Sample, equality, per_capita, pooled_estimate
from scenarios.spec import Scenario
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.players.match import EpisodeRecord
from substrates_rl.players.measures import SOCIAL
from substrates_rl.players.selection import all_official, official_for
from substrates_rl.plugins.identity import digest, source_of
from substrates_rl.plugins.references import is_reference


@dataclasses.dataclass(frozen=True)
class ScenarioResult:
    """One population's episodes of a scenario."""

    scenario: Scenario
    episodes: list[EpisodeRecord]
    sha256: str | None = None  # Of its seats, background and changes.
    in_training_game: bool = False  # The population was trained with this game and these seats.


@dataclasses.dataclass(frozen=True)
class Pooled:
    """The same episodes of one scenario, as played by each of several populations."""

    scenario: Scenario
    sha256: str | None
    by_run: Mapping[int, list[EpisodeRecord]]
    has_official_agents: bool
    in_training_game: bool

    def sample(self, value: Callable[[EpisodeRecord], float | None]) -> Sample:
        return Sample({run: list(map(value, episodes)) for run, episodes in self.by_run.items()})

    def of_returns(self, measure: Callable[[list[float]], float | None], *focal: bool) -> Sample:
        seats = [seat for seat, is_focal in enumerate(self.scenario.is_focal) if is_focal in focal]
        return self.sample(lambda episode: measure([episode.returns[seat] for seat in seats]))

    @functools.cached_property
    def focal_returns(self) -> Sample:
        return self.of_returns(per_capita, True)

    @property
    def is_stock(self) -> bool:
        return self.scenario.official and not self.scenario.is_changed


class Scorer:
    def __init__(self, played: Sequence[Pooled], baselines: Baselines | None) -> None:
        self._played, self._baselines = played, baselines

    def scenarios(self) -> list[dict[str, Any]]:
        return list(map(self._scenario, self._played))

    def substrates(self) -> list[dict[str, Any]]:
        return [self._substrate(name, played) for name, played in self._by_substrate().items()]

    def suite(self) -> dict[str, Any]:
        groups = list(filter(None, map(self._scored, self._by_substrate().values())))
        names = [pooled.scenario.name for group in groups for pooled in group]
        score, baselines = self._score(groups), self._baselines
        total = sum(map(baselines.has_score, all_official())) if baselines and names else None
        return {
            "score": score.mean,
            "ci95": [score.low, score.high],
            "substrates": len(groups),
            "scenarios": len(names),
            "scenarios_published": total,
            "official": bool(names) and all(p.has_official_agents for g in groups for p in g),
            "published": baselines.comparable_scores(names) if baselines and names else None,
        }

    def _scenario(self, pooled: Pooled) -> dict[str, Any]:
        scenario, baselines = pooled.scenario, self._baselines
        focal = _estimate(pooled.focal_returns)
        episodes = [episode for records in pooled.by_run.values() for episode in records]
        estimates = {
            "background_per_capita_return": _estimate(pooled.of_returns(per_capita, False)),
            "focal_equality": _estimate(pooled.of_returns(equality, True)),
            "background_equality": _estimate(pooled.of_returns(equality, False)),
            "equality": _estimate(pooled.of_returns(equality, True, False)),
            **{key: _estimate(pooled.sample(_entry("social", key))) for key in SOCIAL},
            "score": self._score([self._scored([pooled])]),
            "normalized_score": self._normalised(self._scored([pooled])),
        }
        names = sorted({name for episode in episodes for name in episode.measures})
        measured = {name: _estimate(pooled.sample(_entry("measures", name))) for name in names}
        is_published = baselines and pooled.is_stock and scenario.name in baselines
        return {
            "name": scenario.name,
            "substrate": scenario.substrate,
            "substrate_options": dict(scenario.substrate_options),
            "map": scenario.map,
            "players": len(scenario.roles),
            "in_training_game": pooled.in_training_game,
            "description": scenario.description,
            "sha256": pooled.sha256,
            "game_sha256": _game_sha256(scenario.substrate),
            "official": pooled.has_official_agents and pooled.is_stock,
            "episodes": len(episodes) // len(pooled.by_run),
            "runs": len(pooled.by_run),
            "focal_per_capita_return": focal.mean,
            "ci95": [focal.low, focal.high],
            **_fields(estimates),
            "measures": {k: {"mean": x.mean, "ci95": [x.low, x.high]} for k, x in measured.items()},
            "published": baselines.published(scenario.name) if baselines and is_published else None,
        }

    def _substrate(self, name: str, played: list[Pooled]) -> dict[str, Any]:
        scored, total = self._scored(played), len(official_for(name))
        names = [pooled.scenario.name for pooled in scored]
        estimates = {"score": self._score([scored]), "normalized_score": self._normalised(scored)}
        return {
            "name": name,
            "official": all(pooled.has_official_agents for pooled in played),
            "runs": len({run for pooled in played for run in pooled.by_run}),
            **_fields(estimates),
            "scenarios_played": len(played),
            "scenarios_scored": len(scored),
            "scenarios_total": total,
            "partial": len(scored) < total,
            "published": self._baselines.comparable_scores(names)
            if self._baselines and names
            else None,
        }

    def _by_substrate(self) -> dict[str, list[Pooled]]:
        groups: dict[str, list[Pooled]] = {}
        for pooled in self._played:
            if pooled.is_stock:
                groups.setdefault(pooled.scenario.substrate, []).append(pooled)
        return groups

    def _scored(self, played: Iterable[Pooled]) -> list[Pooled]:
        known = self._baselines
        return [p for p in played if p.is_stock and known and known.has_score(p.scenario.name)]

    def _score(self, groups: Sequence[Sequence[Pooled]]) -> Estimate:
        samples = [
            [self._rescaled(pooled, Baselines.score) for pooled in group] for group in groups
        ]
        return Estimate(*(x and min(max(x, 0.0), 1.0) for x in pooled_estimate(samples)))

    def _normalised(self, scored: Sequence[Pooled]) -> Estimate:
        samples = [self._rescaled(pooled, Baselines.normalise) for pooled in scored]
        return pooled_estimate([[sample for sample in samples if sample.rescale(0) is not None]])

    def _rescaled(self, pooled: Pooled, method: Callable[..., float | None]) -> Sample:
        rescale = functools.partial(method, self._baselines, pooled.scenario.name)
        return pooled.focal_returns._replace(rescale=rescale)


def _game_sha256(substrate: str) -> str | None:
    """Hashes a user's substrate, or modified content. It is None for a stock one."""
    code = source_of(substrate) if is_reference(substrate) else {}
    return digest(code | load_substrate(substrate).source()) or None


def _entry(table: str, key: str) -> Callable[[EpisodeRecord], float | None]:
    return lambda episode: getattr(episode, table).get(key)


def _estimate(sample: Sample) -> Estimate:
    return pooled_estimate([[sample]])


def _fields(estimates: Mapping[str, Estimate]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in estimates.items():
        fields |= {name: value.mean, f"{name}_ci95": [value.low, value.high]}
    return fields
