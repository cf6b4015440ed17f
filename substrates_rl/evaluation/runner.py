"""Splits an evaluation into batches of episodes, and plays them on this machine or a cluster."""

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from scenarios.spec import Scenario
from substrates_rl import plugins
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import EpisodeRecord, Match, episode_seed
from substrates_rl.players.sources import PlayerSource, PolicyPopulation, player_source
from substrates_rl.plugins.references import references_in
from substrates_rl.runtime.cluster import Cluster, Task
from substrates_rl.runtime.pool import Pool

_MOST_SIDE_BY_SIDE = 5  # More make the networks faster, but a level can take 30 MB.
_BATCHES_IN_A_TASK = 2  # On a cluster, where each task starts a process.

Played = Iterator[tuple[int, list[EpisodeRecord]]]  # Each batch's number and episodes, as they end.


class Batch(NamedTuple):
    scenario: Scenario
    seeds: list[int]


def episode_batches(
    scenarios: Sequence[Scenario], episodes: int, seed: int, in_blocks: bool = False
) -> list[Batch]:
    """Splits the episodes into batches that do not depend on the number of workers.

    With `in_blocks`, an episode's place in its batch does not depend on `episodes` either. That
    matters to a policy which remembers earlier episodes.
    """
    count = min(episodes, 2 * math.ceil(episodes / (2 * _MOST_SIDE_BY_SIDE)))
    cuts = range(_MOST_SIDE_BY_SIDE, episodes, _MOST_SIDE_BY_SIDE) if in_blocks else count
    return [
        Batch(scenario, [episode_seed(seed, scenario, episode) for episode in part.tolist()])
        for scenario in scenarios
        for part in np.array_split(np.arange(episodes), cuts)
    ]


class EpisodeRunner:
    """Sets up matches for one population. Each worker has a copy."""

    def __init__(self, source: Any, backgrounds: Backgrounds) -> None:
        self._source = source
        self.backgrounds = backgrounds
        self._sources: dict[str, PlayerSource] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return EpisodeRunner, (self._source, self.backgrounds)

    def focal(self, substrate: str) -> PlayerSource:
        if substrate not in self._sources:
            self._sources[substrate] = player_source(self._source, load_substrate(substrate))
        return self._sources[substrate]

    def holds_policy_objects(self, scenarios: Sequence[Scenario]) -> bool:
        entries = [e for scenario in scenarios for own in scenario.background.values() for e in own]
        in_background = not all(isinstance(entry, str) for entry in entries)
        return isinstance(self._source, PolicyPopulation) or in_background

    def runs_foreign_code(self, scenarios: Sequence[Scenario]) -> bool:
        named = [self._source, *(scenario.background for scenario in scenarios)]
        return any(references_in(named)) or self.holds_policy_objects(scenarios)

    def match(self, scenario: Scenario) -> Match:
        return Match(scenario, self.focal(scenario.substrate), self.backgrounds)

    def play(self, batch: Batch) -> list[EpisodeRecord]:
        records = self.match(batch.scenario).play(batch.seeds)
        if isinstance(self._source, str) and plugins.is_reference(self._source):
            self._sources.clear()  # The next batch gets new policies, in whichever worker it runs.
        return records


class _Worker:
    """Plays batches by number, so that a scenario's Policy objects are sent only once."""

    def __init__(
        self, runner: EpisodeRunner, batches: Sequence[Batch], context: object = None
    ) -> None:
        self._runner, self._batches = runner, batches

    def play(self, number: int) -> list[EpisodeRecord]:
        return self._runner.play(self._batches[number])

    def play_all(self) -> list[list[EpisodeRecord]]:
        return [self._runner.play(batch) for batch in self._batches]


@contextlib.contextmanager
def play_here(runner: EpisodeRunner, batches: Sequence[Batch], workers: int) -> Iterator[Played]:
    # Foreign code may have threads of its own, which rules out forking.
    may_fork = not runner.runs_foreign_code([batch.scenario for batch in batches])
    build = functools.partial(_Worker, runner, batches)
    with Pool(min(workers, len(batches)), build, may_fork=may_fork) as pool:
        yield pool.distribute("play", range(len(batches)))


@contextlib.contextmanager
def play_on_cluster(
    runner: EpisodeRunner, batches: Sequence[Batch], scheduler: str
) -> Iterator[Played]:
    starts = range(0, len(batches), _BATCHES_IN_A_TASK)
    tasks = [Task(_Worker(runner, batches[i : i + starts.step]).play_all) for i in starts]

    def played(cluster: Cluster) -> Played:
        user_files = [*plugins.loaded_files(), *runner.backgrounds.files_read()]
        for index, result in cluster.run(tasks, user_files):
            if isinstance(result, Exception):
                raise result
            yield from enumerate(result, starts[index])

    with Cluster(scheduler) as cluster:
        yield played(cluster)
