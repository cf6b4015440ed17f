"""An evaluation's result, and the files that record them."""

import functools
import importlib.metadata
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from scenarios.baselines import Baselines
from scenarios.spec import Scenario
from substrates_rl._util import files
from substrates_rl._util.text_files import as_csv
from substrates_rl._util.wording import counted
from substrates_rl.engine import content
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.errors import InputError
from substrates_rl.evaluation.journal import SCORES_FILE
from substrates_rl.evaluation.scores import Pooled, ScenarioResult, Scorer
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.sources import PlayerSource
from substrates_rl.players.strangers import STRANGERS_SCENARIOS

FORMAT_VERSION = 1
EPISODES_FILE = "episodes.csv"


class Skipped(NamedTuple):
    name: str
    substrate: str
    reason: str


class _Part(NamedTuple):
    """One population's share of an evaluation."""

    header: dict[str, Any]
    results: list[ScenarioResult]
    has_official_agents: bool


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
        caveats = ["unofficial: the agents see privileged observations"] * entrant.privileged
        if entrant.trained_with_bots:
            caveats.append("unofficial: the agents were trained beside official bots")
        if used["content"] and not used["content"]["unmodified"]:
            caveats.append(f"unofficial: the content is not Melting Pot {content.VERSION}")
        has_official_agents = not caveats
        if any(result.scenario.is_changed for result in results):
            caveats.append("unofficial where substrate_options or a map changed the game")
        header = {
            "population": entrant.label,
            "agent_steps": entrant.agent_steps,
            "observation": entrant.adapter and entrant.adapter.spec.model_dump(mode="json"),
            "privileged": entrant.privileged,
            "privileged_in_training": list(entrant.privileged_in_training),
            "trained_with_bots": entrant.trained_with_bots,
            "official": not caveats,
            "caveats": caveats,
        }
        self._parts = [_Part(header, results, has_official_agents)]
        self._seed, self._baselines, self._used = seed, baselines, used
        self.skipped, self.caveats = skipped, caveats

    @property
    def official(self) -> bool:
        """Whether there are no `caveats`. Built-in and custom scenarios are still unofficial."""
        return not self.caveats

    @functools.cached_property
    def scenarios(self) -> list[dict[str, Any]]:
        """Each played scenario's scores, such as `focal_per_capita_return` and its `ci95`."""
        return self._scorer(self._parts).scenarios()

    @functools.cached_property
    def substrates(self) -> list[dict[str, Any]]:
        """The mean `score` for each substrate whose official scenarios were played."""
        return self._scorer(self._parts).substrates()

    @functools.cached_property
    def suite(self) -> dict[str, Any]:
        """The mean `score` over the substrates, with the `published` agents' on its scenarios."""
        return self._scorer(self._parts).suite()

    @functools.cached_property
    def runs(self) -> list[dict[str, Any]]:
        """Each population's description, its own `score`, and its focal return in each scenario."""
        keys = ("name", "substrate", "focal_per_capita_return", "score")
        return [
            {
                **part.header,
                "score": scorer.suite()["score"],
                "scenarios": [{key: own[key] for key in keys} for own in scorer.scenarios()],
            }
            for part in self._parts
            for scorer in [self._scorer([part])]
        ]

    def as_dict(self) -> dict[str, Any]:
        """Returns the results as plain data, as in `scores.json` and `evaluate --json`."""
        return {
            "format_version": FORMAT_VERSION,
            **self._header(),
            "seed": self._seed,
            "suite": self.suite,
            "scenarios": self.scenarios,
            "substrates": self.substrates,
            "runs": self.runs,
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
                "official": part.has_official_agents
                and result.scenario.official
                and not result.scenario.is_changed,
                "episode": index,
                "episode_seed": episode.seed,
                "steps": episode.steps,
                "seat": seat,
                "role": role,
                "focal": result.scenario.is_focal[seat],
                "policy": episode.policies[seat],
                "return": episode.returns[seat],
                "population": part.header["population"],
                **episode.social,
                **{f"measure.{name}": value for name, value in episode.measures.items()},
                **{f"event.{name}": count for name, count in episode.events[seat].items()},
            }
            for part in self._parts
            for result in part.results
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
        if Path(folder, SCORES_FILE).exists():
            raise InputError(f"{folder} already holds {SCORES_FILE}; choose another --out.")
        return write_results(self, Path(folder))

    def _header(self) -> dict[str, Any]:
        """Joins the populations' descriptions. A mark on any of them is a mark on all."""
        headers = [part.header for part in self._parts]
        if len(headers) == 1:
            return headers[0]
        shared = {
            key: value if all(own[key] == value for own in headers) else None
            for key, value in headers[0].items()
        }
        seen = {key for own in headers for key in own["privileged_in_training"]}
        return shared | {
            "population": counted(len(headers), "population"),
            **{
                key: any(own[key] for own in headers) for key in ("privileged", "trained_with_bots")
            },
            "privileged_in_training": sorted(seen),
            "official": self.official,
            "caveats": self.caveats,
        }

    def _scorer(self, parts: Sequence[_Part]) -> Scorer:
        groups: dict[tuple[Any, ...], dict[int, ScenarioResult]] = {}
        for run, part in enumerate(parts):
            for result in part.results:
                # Runs that are each other's strangers meet different ones, and are still pooled.
                is_own = (name := result.scenario.name) in STRANGERS_SCENARIOS
                key = (
                    result.scenario.substrate,
                    name,
                    str(result.scenario.game) if is_own else result.sha256,
                )
                groups.setdefault(key, {})[run] = result
        pooled = [
            Pooled(
                first.scenario,
                first.sha256,
                {run: result.episodes for run, result in by_run.items()},
                all(parts[run].has_official_agents for run in by_run),
                all(result.in_training_game for result in by_run.values()),
            )
            for by_run in groups.values()
            for first in [by_run[min(by_run)]]
        ]
        return Scorer(pooled, self._baselines)


def joined(evaluations: Sequence[Evaluation], skipped: Sequence[Skipped] = ()) -> Evaluation:
    """Pools populations that played with one seed. Those of one substrate count as its seeds."""
    whole = object.__new__(Evaluation)
    whole._parts = [part for own in evaluations for part in own._parts]
    whole._seed, whole._baselines = evaluations[0]._seed, evaluations[0]._baselines
    whole.skipped = list(
        dict.fromkeys([*(s for own in evaluations for s in own.skipped), *skipped])
    )
    whole.caveats = list(dict.fromkeys(text for own in evaluations for text in own.caveats))
    used = [own._used for own in evaluations]
    trees, bots = ([own[key] for own in used if own[key]] for key in ("content", "bots"))
    models = {name: digest for own in bots for name, digest in own["models"].items()}
    whole._used = used[0] | {
        "content": min(trees, key=lambda tree: bool(tree["unmodified"]), default=None),
        "bots": bots[0] | {"models": dict(sorted(models.items()))} if bots else None,
    }
    return whole


def write_results(evaluation: Evaluation, folder: Path) -> Path:
    """Writes the scores last, since they mark the evaluation as finished."""
    files.make_folder(folder)
    rows, events = evaluation.rows(), set()
    for name in {row["substrate"] for row in rows}:
        events |= {f"event.{event}" for event in load_substrate(name).event_names() or ()}
    columns = dict.fromkeys(key for row in rows for key in row)
    events |= {key for key in columns if key.startswith("event.")}
    blank = {key: None for key in columns if key not in events} | dict.fromkeys(sorted(events), 0)
    files.write_atomically(folder / EPISODES_FILE, as_csv([blank | row for row in rows]))
    scores = json.dumps(evaluation.as_dict(), indent=2)
    files.write_atomically(folder / SCORES_FILE, scores.encode())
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
