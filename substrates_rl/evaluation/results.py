"""An evaluation's scores, and the files that record them."""

import dataclasses
import functools
import importlib.metadata
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scenarios.baselines import Baselines
from scenarios.scoring import Estimate, equality, estimate, mean_of_estimates, per_capita
from scenarios.spec import Scenario
from substrates_rl._util import files
from substrates_rl._util.text_files import as_csv
from substrates_rl.engine import content
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.errors import InputError
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import EpisodeRecord
from substrates_rl.players.selection import official_for
from substrates_rl.players.sources import PlayerSource

FORMAT_VERSION = 1
SCORES_FILE, EPISODES_FILE = "scores.json", "episodes.csv"


class Skipped(NamedTuple):
    name: str
    substrate: str
    reason: str


@dataclasses.dataclass(frozen=True)
class ScenarioResult:
    scenario: Scenario
    episodes: list[EpisodeRecord]
    sha256: str | None = None  # Of its seats and background.

    def by_episode(self, measure: Callable[[list[float]], float | None], focal: bool) -> list[Any]:
        seats = [seat for seat, is_focal in enumerate(self.scenario.is_focal) if is_focal == focal]
        return [measure([episode.returns[seat] for seat in seats]) for episode in self.episodes]


class Evaluation:
    """The result of `evaluate`. docs/evaluation.md explains each field.

    Attributes:
        skipped: The `name`, `substrate` and `reason` of each scenario that could not run.
        caveats: The reasons why the scores are unofficial, if any.
    """

    def __init__(
        self,
        entrant: PlayerSource,
        seed: int,
        results: list[ScenarioResult],
        skipped: list[Skipped],
        baselines: Baselines | None,
        used: dict[str, Any],
    ) -> None:
        self._results = results
        self._baselines = baselines
        self._used = used
        self.skipped = skipped
        self.caveats = ["unofficial: the agents see privileged observations"] * entrant.privileged
        if entrant.trained_with_bots:
            self.caveats.append("unofficial: the agents were trained beside official bots")
        if used["content"] and not used["content"]["unmodified"]:
            self.caveats.append(f"unofficial: the content is not Melting Pot {content.VERSION}")
        self._header = {
            "format_version": FORMAT_VERSION,
            "population": entrant.label,
            "agent_steps": entrant.agent_steps,
            "observation": entrant.adapter and entrant.adapter.spec.model_dump(mode="json"),
            "privileged": entrant.privileged,
            "privileged_in_training": list(entrant.privileged_in_training),
            "trained_with_bots": entrant.trained_with_bots,
            "official": self.official,
            "caveats": self.caveats,
            "seed": seed,
        }

    @property
    def official(self) -> bool:
        """Whether there are no `caveats`. Built-in and custom scenarios are still unofficial."""
        return not self.caveats

    @functools.cached_property
    def scenarios(self) -> list[dict[str, Any]]:
        """Each played scenario's scores, such as `focal_per_capita_return` and its `ci95`."""
        return [self._score_scenario(result) for result in self._results]

    @functools.cached_property
    def substrates(self) -> list[dict[str, Any]]:
        """The mean normalised score for each substrate whose official scenarios were played."""
        played = [result for result in self._results if result.scenario.official]
        names = dict.fromkeys(result.scenario.substrate for result in played)
        return [
            self._score_substrate(name, [r for r in played if r.scenario.substrate == name])
            for name in names
        ]

    def as_dict(self) -> dict[str, Any]:
        """Returns the results as plain data, as in `scores.json` and `evaluate --json`."""
        return {
            **self._header,
            "scenarios": self.scenarios,
            "substrates": self.substrates,
            "skipped": [skipped._asdict() for skipped in self.skipped],
            **self._used,
        }

    def rows(self) -> list[dict[str, Any]]:
        """Lists the rows of `episodes.csv`.

        Returns:
            A dict for each episode and seat. Event counts are the keys that start with `event.`,
            and events that did not occur are omitted.
        """
        return [
            {
                "scenario": result.scenario.name,
                "substrate": result.scenario.substrate,
                "official": self.official and result.scenario.official,
                "episode": index,
                "episode_seed": episode.seed,
                "steps": episode.steps,
                "seat": seat,
                "role": role,
                "focal": result.scenario.is_focal[seat],
                "policy": episode.policies[seat],
                "return": episode.returns[seat],
                **{f"event.{name}": count for name, count in episode.events[seat].items()},
            }
            for result in self._results
            for index, episode in enumerate(result.episodes)
            for seat, role in enumerate(result.scenario.roles)
        ]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes `scores.json` and `episodes.csv`.

        Args:
            folder: Where to write them. It is created if needed.

        Returns:
            The folder.

        Raises:
            InputError: If the folder already holds `scores.json`, or cannot be created.
        """
        folder = prepare_folder(Path(folder))
        files.write_atomically(folder / EPISODES_FILE, as_csv(self.rows(), missing=0))
        files.write_atomically(folder / SCORES_FILE, json.dumps(self.as_dict(), indent=2).encode())
        return folder

    def _normalised(self, result: ScenarioResult) -> list[float] | None:
        scenario, baselines = result.scenario, self._baselines
        if not (scenario.official and baselines and scenario.name in baselines):
            return None
        return [baselines.normalise(scenario.name, x) for x in result.by_episode(per_capita, True)]

    def _score_scenario(self, result: ScenarioResult) -> dict[str, Any]:
        scenario, normalised = result.scenario, self._normalised(result)
        focal = estimate(result.by_episode(per_capita, True))
        others = {
            "background_per_capita_return": estimate(result.by_episode(per_capita, False)),
            "focal_equality": estimate(result.by_episode(equality, True)),
            "background_equality": estimate(result.by_episode(equality, False)),
            "normalized_score": estimate(normalised or []),
        }
        published = (
            self._baselines.published(scenario.name) if self._baselines and normalised else None
        )
        return {
            "name": scenario.name,
            "substrate": scenario.substrate,
            "description": scenario.description,
            "sha256": result.sha256,
            "official": self.official and scenario.official,
            "episodes": len(result.episodes),
            "focal_per_capita_return": focal.mean,
            "ci95": [focal.low, focal.high],
            **{key: value for item in others.items() for key, value in _fields(*item).items()},
            "published": published,
        }

    def _score_substrate(self, name: str, results: list[ScenarioResult]) -> dict[str, Any]:
        scores = {r.scenario.name: values for r in results if (values := self._normalised(r))}
        total = len(official_for(name))
        return {
            "name": name,
            "official": self.official,
            **_fields("normalized_score", mean_of_estimates(list(scores.values()))),
            "scenarios_played": len(results),
            "scenarios_scored": len(scores),
            "scenarios_total": total,
            "partial": len(scores) < total,
            "published": self._baselines.mean_scores(scores)
            if self._baselines and scores
            else None,
        }


def prepare_folder(folder: Path) -> Path:
    if (folder / SCORES_FILE).exists():
        raise InputError(f"{folder} already holds {SCORES_FILE}; choose another --out.")
    files.make_folder(folder)
    return folder


def provenance(
    scenarios: Sequence[Scenario], backgrounds: Backgrounds, baselines: Baselines | None
) -> dict[str, Any]:
    """Describes the content, bots, baselines and versions needed to reproduce the scores."""
    roots = dict.fromkeys(load_substrate(scenario.substrate).root for scenario in scenarios)
    trees = []
    for root in filter(None, roots):
        digest = content.tree_sha256(root)
        unmodified = digest == content.TREE_SHA256
        name = content.REQUIREMENT if unmodified else str(root)
        trees.append({"name": name, "sha256": digest, "unmodified": unmodified})
    used = min(trees, key=lambda tree: bool(tree["unmodified"]), default=None)
    packages = ("substrates-rl", "dmlab2d", "torch")
    return {
        "content": used,
        "bots": backgrounds.bots_used(list(scenarios)),
        "baselines": baselines
        and {"file": str(baselines.path), "sha256": files.sha256(baselines.path)},
        "versions": {package: importlib.metadata.version(package) for package in packages},
    }


def _fields(name: str, value: Estimate) -> dict[str, Any]:
    return {name: value.mean, f"{name}_ci95": [value.low, value.high]}
