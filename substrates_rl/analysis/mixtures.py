"""Plays two populations in one game, for Schelling diagrams and cross-play."""

import contextlib
import dataclasses
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scenarios.spec import Scenario
from substrates_rl._util.wording import counted
from substrates_rl.analysis.saving import outputs
from substrates_rl.config.game import GameSettings
from substrates_rl.errors import InputError
from substrates_rl.evaluation.journal import Journal, Key, open_journal, plain_key
from substrates_rl.evaluation.runner import (
    MOST_SIDE_BY_SIDE,
    EpisodeBlock,
    EpisodeRunner,
    Limits,
    play_missing,
)
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.match import episode_seed
from substrates_rl.players.populations import LoadedPopulation, substrate_of
from substrates_rl.players.selection import ScenarioFinder
from substrates_rl.plugins.trust import Trust


class Mixture(NamedTuple):
    """Two populations by their index, and the seats of the first. Episodes take these in turn."""

    first: int
    second: int
    seatings: Sequence[Sequence[bool]]


class Arena:
    """One game, in which every mixture plays the same episodes."""

    def __init__(
        self,
        sources: Sequence[LoadedPopulation],
        substrate: str | None,
        given: GameSettings,
        trust: Trust,
        limits: Limits,
    ) -> None:
        """Chooses `substrate`, or else the game of the first population that has one."""
        host = next(filter(substrate_of, sources), None)
        self.game: Scenario = ScenarioFinder.of(host, substrate, given).find("self_play")
        self.seats = len(self.game.roles)
        if self.seats < 2:
            raise InputError("two populations need at least two seats; raise --players.")
        self._sources, self._limits, backgrounds = sources, limits, Backgrounds(trust=trust)
        self._runners = [EpisodeRunner(source, backgrounds) for source in sources]
        self._focals = [runner.focal(self.game) for runner in self._runners]
        self.labels = [focal.label for focal in self._focals]
        self.keys = [runner.population_key(self.game) for runner in self._runners]
        for runner in self._runners:
            runner.check(self.game)
            runner.close()
        self._journal = Journal()

    def describe(self) -> dict[str, Any]:
        focals = self._focals
        return {
            "format_version": 1,
            "substrate": self.game.substrate,
            "substrate_options": dict(self.game.substrate_options),
            "map": self.game.map,
            "players": self.seats,
            "privileged": any(focal.privileged for focal in focals),
            "episodes": self._limits.episodes,
            "seed": self._limits.seed,
            "agent_steps": [focal.agent_steps for focal in focals],
            "provenance": [focal.provenance and focal.provenance.as_dict() for focal in focals],
        }

    @contextlib.contextmanager
    def saving(
        self, command: str, out: str | os.PathLike[str] | None, resume: bool
    ) -> Iterator[Path | None]:
        """Locks `out` and yields it. What is played in the block is journalled there."""
        folder, limits = Path(out).expanduser() if out else None, self._limits
        protocol: dict[str, Any] = {"command": command, "seed": limits.seed}
        protocol["game"] = self._runners[0].scenario_key(self.game)
        if command == "schelling":  # The other way round, it would be another diagram.
            protocol["populations"] = self.keys
        with open_journal(folder, resume, protocol, self.keys, outputs(command)) as self._journal:
            if folder and (finished := folder / f"{command}.json").exists():
                played = json.loads(finished.read_bytes())["episodes"]
                if played > limits.episodes:
                    raise InputError(
                        f"cannot resume: {folder} has a finished result with "
                        f"{counted(played, 'episode')}. Ask for as many, or choose another --out."
                    )
            yield folder

    def play(self, mixtures: Sequence[Mixture], progress: bool) -> list[np.ndarray]:
        """Returns each mixture's returns, [episode, seat]."""
        results = [np.empty((self._limits.episodes, self.seats)) for _ in mixtures]
        work = [
            (returns, *part)
            for returns, mixture in zip(results, mixtures, strict=True)
            for part in self._batches(mixture)
        ]
        for index, runner in enumerate(self._runners):
            hosted = [(returns, rows, job) for returns, rows, host, job in work if host == index]
            title = f"Playing {self.labels[index]}" if progress and hosted else None
            jobs, workers = [job for *_, job in hosted], self._limits.workers
            played = play_missing(runner, jobs, self._journal, workers, progress=title)
            for (returns, rows, _), episodes in zip(hosted, played, strict=True):
                returns[rows] = [episode.returns for episode in episodes]
        return results

    def _batches(
        self, mixture: Mixture
    ) -> Iterator[tuple[list[int], int, tuple[Key, EpisodeBlock]]]:
        """Yields episodes' numbers, the population that is focal in them, and their batch."""
        limits, (first, second, seatings) = self._limits, mixture
        by_seating: dict[tuple[bool, ...], list[int]] = {}
        for number in range(limits.episodes):
            seating = seatings[number % len(seatings)]
            is_mixed = any(seating) and not all(seating) and self.keys[first] != self.keys[second]
            by_seating.setdefault(tuple(seating) if is_mixed else (), []).append(number)
        host = first if any(seatings[0]) else second
        for seating, numbers in by_seating.items():
            scenario, others = self.game, ""
            if seating:
                background = dict.fromkeys(scenario.roles, (self._sources[second],))
                scenario = dataclasses.replace(scenario, is_focal=seating, background=background)
                others = self.keys[second]
            key = self.keys[host], plain_key(others, seating)
            for start in range(0, len(numbers), MOST_SIDE_BY_SIDE):
                rows = numbers[start : start + MOST_SIDE_BY_SIDE]
                seeds = [episode_seed(limits.seed, self.game, number) for number in rows]
                yield rows, host, (key, EpisodeBlock(scenario, seeds))
