"""Steps a run's agents as a team, in one call per step to the actor that training uses."""

import itertools
import random
from collections.abc import Sequence

import numpy as np

from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.networks.actor import Memory, RoutedActor, fresh_memory
from substrates_rl.players.episodes import Episodes, Players, Seat, places_of
from substrates_rl.runs.population import Population


class AgentTeam:
    def __init__(self, population: Population, names: Sequence[str]) -> None:
        """Wraps a population, whose agents are called `names` in this scenario."""
        self._population = population
        self._rows = dict(zip(names, population.networks, strict=True))
        self.sprite_size = population.network.adapter.engine_sprite_size

    def players(self, episodes: Episodes) -> Players:
        return _AgentPlayers(self._population, self._rows)


class _AgentPlayers(Players):
    def __init__(self, population: Population, rows: dict[str, int]) -> None:
        self._network, self._rows = population.network, rows
        self._has_values = population.has_values
        leaders = np.unique(population.networks, return_index=True)[1]
        self._weights = population.weights[leaders]
        self._actor = RoutedActor(self._network, self._weights)
        as_tiles = self._network.settings.fast_path
        self._observations = ObservationBatch(self._network.adapter, (1, 0), as_tiles)
        self._seats: list[tuple[Seat, random.Random]] = []
        self._memory = fresh_memory(self._network, 1, 0)
        self._has_changed = True

    def add(self, seats: Sequence[Seat]) -> None:
        self._seats += [(seat, random.Random(seat.seed)) for seat in seats]
        new = fresh_memory(self._network, 1, len(seats))
        pairs = zip(_parts(self._memory), _parts(new), strict=True)
        self._set_memory([np.concatenate(pair, 1) for pair in pairs])

    def release_ended(self) -> None:
        running = [seat.running for seat, _ in self._seats]
        if not all(running):
            self._seats = list(itertools.compress(self._seats, running))
            self._set_memory([part[:, running] for part in _parts(self._memory)])

    def act(self) -> None:
        if not self._seats:
            return
        if self._observations.trim_dictionaries():
            self._actor, self._has_changed = RoutedActor(self._network, self._weights), True
        if self._has_changed:
            seats, self._has_changed = [seat for seat, _ in self._seats], False
            self._observations.follow(*places_of(seats))
            self._actor.route(np.array([self._rows[seat.policy] for seat in seats]))
        self._observations.read()
        draws = np.array([[stream.random() for _, stream in self._seats]])
        decision = self._actor.act(self._observations, self._memory, draws)
        self._memory = decision.memory
        for index, (seat, _) in enumerate(self._seats):
            seat.take(decision.action[0, index])
            if (decisions := seat.episodes.decisions) is not None:
                value = float(decision.value[0, index]) if self._has_values else None
                decisions[seat.env, seat.number] = value, np.exp(decision.logits[0, index])

    def _set_memory(self, parts: list[np.ndarray]) -> None:
        *state, previous_action, first = parts
        self._memory, self._has_changed = Memory(state, previous_action, first), True


def _parts(memory: Memory) -> list[np.ndarray]:
    return [*memory.state, memory.previous_action, memory.first]
