"""Splits an evaluation into batches of episodes, and plays them on this machine or a cluster."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from scenarios.spec import Scenario
from substrates_rl import plugins
from substrates_rl._util.terminal import progress_bar
from substrates_rl.config.settings import Count, Plugins, Settings, Whole, Workers, setting
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.evaluation.journal import Journal, Key, content_key, plain_key
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.foreign import PolicyFile, PolicyPopulation
from substrates_rl.players.match import EpisodeRecord, Match, episode_seed
from substrates_rl.players.populations import LoadedPopulation, is_trained
from substrates_rl.players.sources import PlayerSource, player_source
from substrates_rl.plugins.content import content_sha256
from substrates_rl.plugins.identity import changed_part, digest, source_of
from substrates_rl.plugins.objects import has_no_file
from substrates_rl.plugins.references import references_in
from substrates_rl.runtime.cluster import Cluster, Task
from substrates_rl.runtime.pool import Pool
from substrates_rl.runtime.resources import usable_cores

DEFAULT_EPISODES = 20
MOST_SIDE_BY_SIDE = 5  # More make the networks faster, but a level can take 30 MB.
_BATCHES_IN_A_TASK = 2  # On a cluster, where each task starts a process.

Played = Iterator[tuple[int, list[EpisodeRecord]]]  # Each batch's number and episodes, as they end.


class Limits(Settings):
    episodes: Count = setting(DEFAULT_EPISODES, "for each scenario", le=1_000_000)
    seed: Whole = setting(0, "fixes every episode", ge=0)
    workers: Workers = setting("auto", "processes")
    measures: Plugins = setting((), "the user's measures of each episode")


class EpisodeBlock(NamedTuple):
    scenario: Scenario
    seeds: list[int]


def episode_batches(
    scenarios: Sequence[Scenario], episodes: int, seed: int, in_blocks: bool = False
) -> list[EpisodeBlock]:
    """Splits the episodes into batches that do not depend on the number of workers.

    With `in_blocks`, an episode's place in its batch does not depend on `episodes` either. That
    matters to a policy which remembers earlier episodes.
    """
    count = min(episodes, 2 * math.ceil(episodes / (2 * MOST_SIDE_BY_SIDE)))
    cuts = range(MOST_SIDE_BY_SIDE, episodes, MOST_SIDE_BY_SIDE) if in_blocks else count
    return [
        EpisodeBlock(scenario, [episode_seed(seed, scenario, episode) for episode in part.tolist()])
        for scenario in scenarios
        for part in np.array_split(np.arange(episodes), cuts)
    ]


class EpisodeRunner:
    """Sets up matches for one population. Each worker has a copy."""

    def __init__(
        self, source: LoadedPopulation, backgrounds: Backgrounds, measures: Sequence[str] = ()
    ) -> None:
        self._source, self._measures = source, measures
        self.backgrounds = backgrounds
        self._sources: dict[tuple[Substrate, tuple[str, ...]], PlayerSource] = {}
        self._keys: dict[Substrate, str] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self._source, self.backgrounds, self._measures
        return plugins.reduced(EpisodeRunner, arguments, self._measures)

    def focal(self, scenario: Scenario) -> PlayerSource:
        if (game := (load_substrate(*scenario.game), scenario.roles)) not in self._sources:
            self._sources[game] = player_source(self._source, *game)
        return self._sources[game]

    def population_key(self, scenario: Scenario) -> str:
        """Identifies the population by its content, as it was before it first played this game."""
        if (substrate := load_substrate(*scenario.game)) not in self._keys:
            self._keys[substrate] = content_key(self.focal(scenario).sha256())
        return self._keys[substrate]

    def scenario_key(self, scenario: Scenario) -> str:
        """Identifies a scenario that has been matched: its game, its seats and its background."""
        backgrounds, name = self.backgrounds, scenario.substrate
        code = load_substrate(name).source(), code_key(name)
        bots = backgrounds.bots_used([scenario])
        parts = scenario.name, backgrounds.scenario_sha256(scenario), code, bots and bots["models"]
        return plain_key(*parts) if backgrounds.is_identified(scenario) else content_key(None)

    def check(self, scenario: Scenario) -> None:
        """Raises if the scenario cannot be played."""
        self.match(scenario).close_background()

    def close(self) -> None:
        """Closes the policies that were built from a file. The next batch gets new ones."""
        if isinstance(self._source, PolicyFile):
            while self._sources:
                self._sources.popitem()[1].close()

    def holds_policy_objects(self, scenarios: Sequence[Scenario]) -> bool:
        entries = [
            e for scenario in scenarios for listed in scenario.background.values() for e in listed
        ]
        in_background = not all(isinstance(entry, str) or is_trained(entry) for entry in entries)
        return isinstance(self._source, PolicyPopulation) or in_background

    def runs_foreign_code(self, scenarios: Sequence[Scenario]) -> bool:
        in_background = any(references_in([scenario.background for scenario in scenarios]))
        has_file = in_background or isinstance(self._source, PolicyFile)
        return has_file or self.holds_policy_objects(scenarios)

    def was_trained_in(self, scenario: Scenario) -> bool:
        if not is_trained(source := self._source) or source.seat_roles != scenario.roles:
            return False
        home, played = source.network.adapter.substrate, load_substrate(*scenario.game)
        code = source_of(played.name) if plugins.is_reference(played.name) else {}
        is_edited = changed_part(source.sources.get("substrate", {}), code | played.source())
        return (home.name, home.changes) == (played.name, played.changes) and not is_edited

    def match(self, scenario: Scenario) -> Match:
        return Match(scenario, self.focal(scenario), self.backgrounds, measures=self._measures)

    def play(self, batch: EpisodeBlock) -> list[EpisodeRecord]:
        with contextlib.closing(self), contextlib.closing(self.match(batch.scenario)) as match:
            return match.play(batch.seeds)


def code_key(name: str) -> str:
    """Identifies a substrate or a measure: a name, a user's file, or a function given in Python."""
    if not plugins.is_reference(name):
        return name
    if has_no_file(name):
        return content_key(content_sha256(plugins.load_reference(name)))
    return f"{plugins.short_name(name)}-{digest(source_of(name))[:16]}"


class _Worker:
    """Plays batches by number, so that a scenario's Policy objects are sent only once."""

    def __init__(
        self, runner: EpisodeRunner, batches: Sequence[EpisodeBlock], context: object = None
    ) -> None:
        self._runner, self._batches = runner, batches

    def play(self, number: int) -> list[EpisodeRecord]:
        return self._runner.play(self._batches[number])

    def play_all(self) -> list[list[EpisodeRecord]]:
        return [self._runner.play(batch) for batch in self._batches]


def play_missing(
    runner: EpisodeRunner,
    batches: Sequence[tuple[Key, EpisodeBlock]],
    journal: Journal,
    workers: int | str,
    scheduler: str | None = None,
    progress: str | None = None,
) -> list[list[EpisodeRecord]]:
    """Returns each batch's episodes, and plays those that the journal lacks.

    `progress` is the title of a progress bar, or None for no bar.
    """
    missing = {(key, *batch.seeds): (key, batch) for key, batch in batches}.values()
    to_do = [(key, batch) for key, batch in missing if not journal.recall(key, batch.seeds)]
    total, left = (sum(len(batch.seeds) for _, batch in part) for part in (batches, to_do))
    # The bar starts last, since its thread would rule out forking the workers.
    with (
        _playing(runner, [batch for _, batch in to_do], workers, scheduler) as played,
        progress_bar(bool(progress)) as bar,
    ):
        task = bar.add_task(progress or "", total=total, completed=total - left, status="")
        for number, records in played:
            key, batch = to_do[number]
            journal.add(key, records)
            bar.update(task, advance=len(records), status=batch.scenario.name)
    return [journal.recall(key, batch.seeds) for key, batch in batches]


@contextlib.contextmanager
def _playing(
    runner: EpisodeRunner,
    batches: Sequence[EpisodeBlock],
    workers: int | str,
    scheduler: str | None,
) -> Iterator[Played]:
    if not batches:
        yield iter(())
    elif scheduler:
        with Cluster(scheduler) as cluster:
            yield _played_on(cluster, runner, batches)
    else:
        scenarios = [batch.scenario for batch in batches]
        if not isinstance(workers, int):  # "auto" leaves Policy objects in this process.
            workers = 1 if runner.holds_policy_objects(scenarios) else usable_cores()
        # Foreign code may have threads of its own, which rules out forking.
        may_fork = not runner.runs_foreign_code(scenarios)
        build = functools.partial(_Worker, runner, batches)
        with Pool(min(workers, len(batches)), build, may_fork=may_fork) as pool:
            yield pool.distribute("play", range(len(batches)))


def _played_on(cluster: Cluster, runner: EpisodeRunner, batches: Sequence[EpisodeBlock]) -> Played:
    starts = range(0, len(batches), _BATCHES_IN_A_TASK)
    tasks = [Task(_Worker(runner, batches[i : i + starts.step]).play_all) for i in starts]
    user_files = [*plugins.loaded_files(), *runner.backgrounds.files_read()]
    for index, result in cluster.run(tasks, user_files):
        if isinstance(result, Exception):
            raise result
        yield from enumerate(result, starts[index])
