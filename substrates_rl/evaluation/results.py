"""An evaluation's result, and the files that record them."""

import functools
import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from scenarios.baselines import Baselines
from scenarios.spec import Scenario
from substrates_rl._util import files
from substrates_rl._util.locks import locked
from substrates_rl._util.text_files import as_csv
from substrates_rl._util.wording import counted
from substrates_rl.engine import content
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.evaluation.journal import plain_key, refuse_existing
from substrates_rl.evaluation.scores import Pooled, ScenarioResult, Scorer
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.sources import PlayerSource
from substrates_rl.players.strangers import STRANGERS_SCENARIOS
from substrates_rl.runs.provenance import Provenance, pooled, versions

FORMAT_VERSION = 1
OUTPUTS = EPISODES_FILE, SCORES_FILE = "episodes.csv", "scores.json"


class Skipped(NamedTuple):
    name: str
    substrate: str
    reason: str


class Entry(NamedTuple):
    """One population's share of an evaluation."""

    header: dict[str, Any]
    results: list[ScenarioResult]
    has_official_agents: bool
    provenance: Provenance | None
    used: dict[str, Any]
    variant: str = ""

    @classmethod
    def of(cls, players: PlayerSource, results: list[ScenarioResult], used: dict[str, Any]) -> Self:
        caveats = ["unofficial: the agents see privileged observations"] * players.privileged
        if players.trained_with_bots:
            caveats.append("unofficial: the agents were trained beside official bots")
        if used["content"] and not used["content"]["unmodified"]:
            caveats.append(f"unofficial: the content is not Melting Pot {content.VERSION}")
        has_official_agents, record = not caveats, players.provenance
        if any(result.scenario.is_changed for result in results):
            caveats.append("unofficial where substrate_options or a map changed the game")
        header = {
            "population": players.label,
            "agent_steps": players.agent_steps,
            "weights_sha256": players.population and players.population.weights_sha256,
            "observation": players.adapter and players.adapter.spec.model_dump(mode="json"),
            "privileged": players.privileged,
            "privileged_in_training": list(record.privileged_in_training if record else ()),
            "trained_with_bots": players.trained_with_bots,
            "provenance": record and record.as_dict(),
            "official": not caveats,
            "caveats": caveats,
        }
        return cls(header, results, has_official_agents, record, used)


class Evaluation:
    """The result of `evaluate`. docs/reference/formats.md explains each field.

    Attributes:
        skipped: The `name`, `substrate` and `reason` of each scenario that could not run.
        caveats: The reasons why the scores are unofficial, if any.
    """

    def __init__(
        self,
        entries: Sequence[Entry],
        seed: int,
        skipped: Sequence[Skipped],
        baselines: Baselines | None,
    ) -> None:
        self._entries, self._seed, self._baselines = entries, seed, baselines
        self._variants: dict[str, list[Entry]] = {}
        for entry in entries:
            self._variants.setdefault(entry.variant, []).append(entry)
        self.skipped = list(dict.fromkeys(skipped))
        self.caveats = list(dict.fromkeys(x for entry in entries for x in entry.header["caveats"]))

    @property
    def official(self) -> bool:
        """Whether there are no `caveats`. Built-in and custom scenarios are still unofficial."""
        return not self.caveats

    @functools.cached_property
    def scenarios(self) -> list[dict[str, Any]]:
        """Each variant's scores in each scenario, such as `focal_per_capita_return` and `ci95`."""
        return self._for_each_variant(Scorer.scenarios)

    @functools.cached_property
    def substrates(self) -> list[dict[str, Any]]:
        """Each variant's mean `score` on each substrate whose official scenarios were played."""
        return self._for_each_variant(Scorer.substrates)

    @functools.cached_property
    def variants(self) -> list[dict[str, Any]]:
        """Each variant's `name`, its number of `runs`, its `suite` and its `provenance`."""
        return [
            {
                "name": name,
                "runs": len(entries),
                "suite": self._scorer(entries).suite(),
                "provenance": _provenance(entries),
            }
            for name, entries in self._variants.items()
        ]

    @property
    def suite(self) -> Any:
        """The mean `score` over the substrates, beside the `published` agents'.

        It is None if there are several variants, each of which has its own.
        """
        return self.variants[0]["suite"] if len(self.variants) == 1 else None

    @functools.cached_property
    def runs(self) -> list[dict[str, Any]]:
        """Each population's description, its own `score`, and its focal return in each scenario."""
        keys = ["name", "substrate", "focal_per_capita_return", "score"]
        keys += ["sha256", "game_sha256", "in_training_game"]
        return [
            {
                **entry.header,
                "variant": entry.variant,
                "score": scorer.suite()["score"],
                "scenarios": [{key: row[key] for key in keys} for row in scorer.scenarios()],
            }
            for entry in self._entries
            for scorer in [self._scorer([entry])]
        ]

    def as_dict(self) -> dict[str, Any]:
        """Returns the results as plain data, as in `scores.json` and `evaluate --json`."""
        return {
            "format_version": FORMAT_VERSION,
            **self._header(),
            "seed": self._seed,
            "suite": self.suite,
            "variants": self.variants,
            "scenarios": self.scenarios,
            "substrates": self.substrates,
            "runs": self.runs,
            "skipped": [skipped._asdict() for skipped in self.skipped],
            **self._used(),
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
                "official": entry.has_official_agents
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
                "population": entry.header["population"],
                "variant": entry.variant,
                **episode.social,
                **{f"measure.{name}": value for name, value in episode.measures.items()},
                **{f"event.{name}": count for name, count in episode.events[seat].items()},
            }
            for entry in self._entries
            for result in entry.results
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
            InputError: If the folder already holds either file, or cannot be created.
        """
        with locked(path := Path(folder).expanduser()):
            refuse_existing(path, OUTPUTS)
            return write_results(self, path)

    def _for_each_variant(
        self, rows: Callable[[Scorer], list[dict[str, Any]]]
    ) -> list[dict[str, Any]]:
        variants = self._variants.items()
        return [
            row | {"variant": name} for name, runs in variants for row in rows(self._scorer(runs))
        ]

    def _header(self) -> dict[str, Any]:
        """Joins the populations' descriptions. A mark on any of them is a mark on all."""
        headers = [entry.header for entry in self._entries]
        if len(headers) == 1:
            return headers[0]
        shared = {
            key: value if all(header[key] == value for header in headers) else None
            for key, value in headers[0].items()
        }
        seen = {key for header in headers for key in header["privileged_in_training"]}
        return shared | {
            "population": counted(len(headers), "population"),
            "privileged": any(header["privileged"] for header in headers),
            "trained_with_bots": any(header["trained_with_bots"] for header in headers),
            "privileged_in_training": sorted(seen),
            "provenance": _provenance(self._entries),
            "official": self.official,
            "caveats": self.caveats,
        }

    def _used(self) -> dict[str, Any]:
        used, baselines = [entry.used for entry in self._entries], self._baselines
        trees, bots = ([x[key] for x in used if x[key]] for key in ("content", "bots"))
        models = {name: sha256 for folder in bots for name, sha256 in folder["models"].items()}
        return {
            "content": min(trees, key=lambda tree: bool(tree["unmodified"]), default=None),
            "bots": bots[0] | {"models": dict(sorted(models.items()))} if bots else None,
            "baselines": baselines
            and {"file": str(baselines.path), "sha256": files.sha256(baselines.path)},
            "versions": versions(),
        }

    def _scorer(self, entries: Sequence[Entry]) -> Scorer:
        groups: dict[tuple[Any, ...], dict[int, ScenarioResult]] = {}
        for run, entry in enumerate(entries):
            for result in entry.results:
                scenario = result.scenario
                key = scenario.substrate, scenario.name, self._sha256(result)
                groups.setdefault(key, {})[run] = result
        played = [
            Pooled(
                by_run[min(by_run)].scenario,
                sha256,
                {run: result.episodes for run, result in by_run.items()},
                all(entries[run].has_official_agents for run in by_run),
                all(result.in_training_game for result in by_run.values()),
            )
            for (*_, sha256), by_run in groups.items()
        ]
        return Scorer(played, self._baselines)

    def _sha256(self, result: ScenarioResult) -> str | None:
        """Runs that are each other's strangers meet different ones, in what is one scenario."""
        if (scenario := result.scenario).name not in STRANGERS_SCENARIOS:
            return result.sha256
        hashes = {
            other.sha256 or ""
            for entry in self._entries
            for other in entry.results
            if (other.scenario.name, other.scenario.game) == (scenario.name, scenario.game)
        }
        return plain_key(*sorted(hashes)) if len(hashes) > 1 else result.sha256


def _provenance(entries: Sequence[Entry]) -> dict[str, Any] | None:
    records = [entry.provenance for entry in entries if entry.provenance]
    return pooled(records).as_dict() if records else None


def write_results(evaluation: Evaluation, folder: Path) -> Path:
    """Writes the scores last, since they mark the evaluation as finished."""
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


def what_was_used(scenarios: Sequence[Scenario], backgrounds: Backgrounds) -> dict[str, Any]:
    """Describes the content and the bots that it takes to reproduce the scores."""
    roots = dict.fromkeys(load_substrate(scenario.substrate).root for scenario in scenarios)
    trees = []
    for root in filter(None, roots):
        digest = content.tree_sha256(root)
        unmodified = digest == content.TREE_SHA256
        name = content.REQUIREMENT if unmodified else str(root)
        trees.append({"name": name, "sha256": digest, "unmodified": unmodified})
    used = min(trees, key=lambda tree: bool(tree["unmodified"]), default=None)
    return {"content": used, "bots": backgrounds.bots_used(list(scenarios))}
