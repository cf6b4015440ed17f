"""`evaluate`: plays a population in scenarios, on every core, and scores it."""

import functools
import math
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from scenarios.spec import Scenario, ScenarioError
from substrates_rl import plugins
from substrates_rl.adapters.spec import AdapterSpec
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.errors import InputError, PrivilegedObservationError
from substrates_rl.evaluation import assets, selection
from substrates_rl.evaluation.background import Backgrounds
from substrates_rl.evaluation.entrant import Entrant, PolicyPopulation, enter, load_source
from substrates_rl.evaluation.global_streams import seeded_globals
from substrates_rl.evaluation.match import EpisodeRecord, Match, episode_seed
from substrates_rl.evaluation.results import Evaluation, ScenarioResult, Skipped, provenance
from substrates_rl.rollout.cores import usable_cores
from substrates_rl.rollout.pool import Pool
from substrates_rl.rollout.worker import Place
from substrates_rl.settings import Count, Settings, Whole, setting
from substrates_rl.terminal import progress_bar

DEFAULT_EPISODES = 20
_MOST_SIDE_BY_SIDE = 5  # More make the networks faster, but a level can take 30 MB.


class _Limits(Settings):
    episodes: Count = setting(DEFAULT_EPISODES, "for each scenario", le=1_000_000)
    seed: Whole = setting(0, "fixes every episode", ge=0)
    workers: Count | Literal["auto"] = setting("auto", "processes")


def evaluate(
    population: Any,
    scenarios: Sequence[selection.Choice] | selection.Choice | None = None,
    *,
    substrate: str | None = None,
    roles: Mapping[str, str | Collection[str]] | None = None,
    observation: AdapterSpec | Mapping[str, Any] | None = None,
    episodes: int = DEFAULT_EPISODES,
    seed: int = 0,
    bots: str | os.PathLike[str] | None = None,
    baselines: str | os.PathLike[str] | None = None,
    workers: int | Literal["auto"] = "auto",
    allow_privileged: bool = False,
    trust: plugins.Trust = (),
    progress: bool = False,
) -> Evaluation:
    """Scores a population: a run or its folder, "random", "FILE.py:factory", or Policy objects.

    Policies come alone or in a dict by name; `roles` then says which roles each can fill, and
    `observation` what they see. They are stepped in this process unless `workers` is a number.

    `scenarios` holds names, TOML files, `CustomScenario`s, and the groups "built_in" and
    "official"; the default is both groups. A group's member that cannot run is listed under
    `skipped`, while one that was named is an error.
    """
    limits = _Limits(episodes=episodes, seed=seed, workers=workers)
    source = _with_options(load_source(population, trust), roles, observation)
    substrate = substrate or getattr(source, "substrate", None)
    substrate = substrate and load_substrate(substrate).name
    if scenarios is None:
        scenarios = [selection.BUILT_IN, selection.OFFICIAL]
    choices: Any = scenarios if isinstance(scenarios, list | tuple) else [scenarios]
    selected = selection.select_scenarios(choices, substrate, selection.trained_roles(source))
    published = assets.load_baselines(baselines)

    referee = _Referee(source, Backgrounds(assets.bots_folder(bots), trust))
    playable, skipped = [], []
    for scenario, named in selected:
        entrant = referee.entrant(scenario.substrate)
        if entrant.privileged and not allow_privileged:
            raise PrivilegedObservationError(
                f"{entrant.label} sees privileged observations, so it cannot have an official "
                "score. For an unofficial one, add --allow-privileged (allow_privileged=True)."
            )
        try:
            referee.match(scenario)
            playable.append(scenario)
        except (InputError, ScenarioError) as error:
            if named:
                raise
            skipped.append(Skipped(scenario.name, scenario.substrate, str(error)))
    if not playable:
        raise InputError(f"no scenario can run. {skipped[0].reason if skipped else 'Name one.'}")

    count = limits.workers
    if count == "auto":
        count = 1 if _holds_policy_objects(source, playable) else usable_cores()
    records = _play_all(referee, playable, limits, count, progress)
    entrant = referee.entrant(playable[0].substrate)
    results = [ScenarioResult(*pair) for pair in zip(playable, records, strict=True)]
    used = provenance(playable, referee.backgrounds, published)
    return Evaluation(entrant, limits.seed, results, skipped, published, used)


class _Referee:
    """Sets up matches for one population. Each worker has a copy."""

    def __init__(self, source: Any, backgrounds: Backgrounds) -> None:
        self._source = source
        self.backgrounds = backgrounds
        self._entrants: dict[str, Entrant] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _Referee, (self._source, self.backgrounds)

    def entrant(self, substrate: str) -> Entrant:
        if substrate not in self._entrants:
            self._entrants[substrate] = enter(self._source, load_substrate(substrate))
        return self._entrants[substrate]

    def runs_foreign_code(self, scenarios: list[Scenario]) -> bool:
        is_factory = isinstance(self._source, str) and plugins.is_reference(self._source)
        return is_factory or _holds_policy_objects(self._source, scenarios)

    def match(self, scenario: Scenario) -> Match:
        return Match(scenario, self.entrant(scenario.substrate), self.backgrounds)


class _Worker:
    def __init__(self, referee: _Referee, scenarios: list[Scenario], place: Place) -> None:
        self._referee = referee
        self._scenarios = scenarios

    def play(self, task: tuple[int, list[int]]) -> list[EpisodeRecord]:
        index, seeds = task
        match = self._referee.match(self._scenarios[index])
        with seeded_globals(seeds[0]):
            return match.play(seeds)


def _play_all(
    referee: _Referee, scenarios: list[Scenario], limits: _Limits, workers: int, progress: bool
) -> list[list[EpisodeRecord]]:
    # Batches do not depend on the number of workers, so neither do the scores.
    batches = min(limits.episodes, 2 * math.ceil(limits.episodes / (2 * _MOST_SIDE_BY_SIDE)))
    tasks = [
        (index, [episode_seed(limits.seed, scenario, episode) for episode in batch.tolist()])
        for index, scenario in enumerate(scenarios)
        for batch in np.array_split(np.arange(limits.episodes), batches)
    ]
    done: dict[int, list[EpisodeRecord]] = {}
    build = functools.partial(_Worker, referee, scenarios)
    # Foreign code may have threads of its own, which rules out forking.
    pool = Pool(min(workers, len(tasks)), build, may_fork=not referee.runs_foreign_code(scenarios))
    with pool, progress_bar(progress) as bar:
        task = bar.add_task("Evaluating", total=len(scenarios) * limits.episodes, status="")
        for number, played in pool.distribute("play", tasks):
            done[number] = played
            bar.update(task, advance=len(played), status=scenarios[tasks[number][0]].name)
        bar.update(task, status="")
    records: list[list[EpisodeRecord]] = [[] for _ in scenarios]
    for number, (index, _) in enumerate(tasks):
        records[index] += done[number]
    return records


def _with_options(source: Any, roles: Any, observation: Any) -> Any:
    if roles is None and observation is None:
        return source
    if not isinstance(source, PolicyPopulation):
        raise InputError("roles and observation go with Policy objects; a run has its own.")
    roles, observation = roles or source.roles, observation or source.observation
    return PolicyPopulation(source.policies, roles, observation, source.substrate)


def _holds_policy_objects(source: Any, scenarios: list[Scenario]) -> bool:
    entries = [e for scenario in scenarios for own in scenario.background.values() for e in own]
    return isinstance(source, PolicyPopulation) or not all(isinstance(e, str) for e in entries)
