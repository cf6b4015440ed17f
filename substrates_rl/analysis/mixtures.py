"""Plays two populations in one game, for Schelling diagrams and cross-play."""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from scenarios.spec import Scenario
from substrates_rl._util.terminal import progress_bar
from substrates_rl.config.game import GameSettings
from substrates_rl.errors import InputError
from substrates_rl.evaluation.runner import (
    MOST_SIDE_BY_SIDE,
    Batch,
    EpisodeRunner,
    Limits,
    play,
)
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import episode_seed
from substrates_rl.players.selection import ScenarioFinder
from substrates_rl.players.sources import is_trained
from substrates_rl.plugins.trust import Trust


class Mixture(NamedTuple):
    """Two populations by their index, and the seats of the first in even and in odd episodes."""

    first: int
    second: int
    seatings: tuple[Sequence[bool], Sequence[bool]]


class Returns(NamedTuple):
    """Each side's per-capita return, [episode]. A side with no seat has none."""

    first: np.ndarray
    second: np.ndarray


class Arena:
    """One game, in which every mixture plays the same episodes."""

    def __init__(
        self, sources: Sequence[Any], substrate: str | None, given: GameSettings, trust: Trust
    ) -> None:
        """Chooses `substrate`, or else the game of the first population that has one."""
        host = next((own for own in sources if getattr(own, "substrate", None)), None)
        self.game: Scenario = ScenarioFinder.of(host, substrate, given).find("self_play")
        self.seats = len(self.game.roles)
        if self.seats < 2:
            raise InputError("two populations need at least two seats; raise --players.")
        self._sources, backgrounds = sources, Backgrounds(trust=trust)
        self._runners = [EpisodeRunner(source, backgrounds) for source in sources]
        focals = [runner.focal(self.game) for runner in self._runners]
        self.labels = [focal.label for focal in focals]
        self.privileged = any(focal.privileged for focal in focals)
        for runner in self._runners:
            runner.match(self.game)

    def describe(self, limits: Limits) -> dict[str, Any]:
        return {
            "format_version": 1,
            "substrate": self.game.substrate,
            "substrate_options": dict(self.game.substrate_options),
            "map": self.game.map,
            "players": self.seats,
            "privileged": self.privileged,
            "episodes": limits.episodes,
            "seed": limits.seed,
            "agent_steps": [own.agent_steps if is_trained(own) else None for own in self._sources],
        }

    def play(self, mixtures: Sequence[Mixture], limits: Limits, progress: bool) -> list[Returns]:
        results: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
        for host, runner in enumerate(self._runners):
            work = [
                (index, seating, batch)
                for index, mixture in enumerate(mixtures)
                if _host(mixture) == host
                for seating, batch in self._batches(mixture, limits)
            ]
            batches, done = [batch for *_, batch in work], {}
            # The bar starts last, since its thread would rule out forking the workers.
            with (
                play(runner, batches, limits.workers, None) as played,
                progress_bar(progress) as bar,
            ):
                total = sum(len(batch.seeds) for batch in batches)
                task = bar.add_task("Playing", total=total, status=self.labels[host])
                for number, records in played:
                    done[number] = records
                    bar.update(task, advance=len(records))
            for number, (index, seating, _) in enumerate(work):
                returns = [np.array(record.returns) for record in done[number]]
                results.setdefault(index, []).extend((r[seating], r[~seating]) for r in returns)
        return [
            Returns(
                *(
                    np.array([x.mean() for x in side if len(x)])
                    for side in zip(*results[i], strict=True)
                )
            )
            for i in range(len(mixtures))
        ]

    def _batches(self, mixture: Mixture, limits: Limits) -> Iterator[tuple[np.ndarray, Batch]]:
        seeds = [episode_seed(limits.seed, self.game, index) for index in range(limits.episodes)]
        for parity, seats in enumerate(mixture.seatings):
            seating, own = np.array(seats), seeds[parity::2]
            scenario = dataclasses.replace(
                self.game,
                is_focal=tuple(seating.tolist()) if seating.any() else self.game.is_focal,
                background=dict.fromkeys(self.game.roles, (self._sources[mixture.second],)),
            )
            for start in range(0, len(own), MOST_SIDE_BY_SIDE):
                yield seating, Batch(scenario, own[start : start + MOST_SIDE_BY_SIDE])


def _host(mixture: Mixture) -> int:
    """Returns the population that plays as the focal one."""
    return mixture.first if any(mixture.seatings[0]) else mixture.second
