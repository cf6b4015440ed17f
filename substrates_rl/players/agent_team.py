"""Steps a run's agents as a team, in one call per step to the actor that training uses."""

import random
from collections.abc import Sequence

import numpy as np

from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.networks.actor import Actor, Memory, fresh_memory
from substrates_rl.players.episode import Players, Seat, levels_of
from substrates_rl.runs.population import Population


class AgentTeam:
    def __init__(self, population: Population, names: Sequence[str]) -> None:
        """Wraps a population, whose agents are called `names` in this scenario."""
        self._population = population
        self._names = list(names)
        self.sprite_size = population.network.adapter.engine_sprite_size

    def players(self, seats: Sequence[Seat]) -> Players:
        agents = [self._names.index(seat.policy) for seat in seats]
        return _AgentPlayers(self._population, seats, agents)


class _AgentPlayers:
    """Batches seats in a grid with a row for each agent. The grid shrinks as episodes end."""

    def __init__(self, population: Population, seats: Sequence[Seat], agents: list[int]) -> None:
        self._population = population
        self._network = population.network
        self._seats = seats
        self._agents = agents
        self._streams = [random.Random(seat.seed) for seat in seats]
        self._cells: dict[int, tuple[int, int]] = {}
        self._memory = fresh_memory(self._network, 0, 0)

    def __call__(self) -> None:
        running = [index for index, seat in enumerate(self._seats) if seat.episode.running]
        if not running:
            return
        if len(running) != len(self._cells):
            self._arrange(running)
        draws = np.zeros(self._memory.first.shape)
        for index, cell in self._cells.items():
            draws[cell] = self._streams[index].random()
        self._observations.write_levels(*self._places)
        decision = self._actor.act(self._observations, self._memory, draws)
        self._memory = decision.memory
        for index, cell in self._cells.items():
            seat = self._seats[index]
            seat.episode.actions[seat.number] = decision.action[cell]

    def _arrange(self, running: list[int]) -> None:
        rows = sorted({self._agents[index] for index in running})
        filled = [0] * len(rows)
        cells = {}
        for index in running:
            row = rows.index(self._agents[index])
            cells[index] = (row, filled[row])
            filled[row] += 1
        shape = (len(rows), max(filled))
        memory = fresh_memory(self._network, *shape)
        if self._cells:
            for index, cell in cells.items():
                for new, old in zip(_parts(memory), _parts(self._memory), strict=True):
                    new[cell] = old[self._cells[index]]
        self._cells, self._memory = cells, memory
        shown = np.full(shape, running[0])  # A cell with no seat repeats another's view.
        for index, cell in cells.items():
            shown[cell] = index
        seats = [self._seats[index] for index in shown.flat]
        levels, which, numbers = levels_of(seats, self._network.adapter.engine_sprite_size)
        self._places = levels, which.reshape(shape), numbers.reshape(shape)
        as_tiles = self._network.settings.fast_path
        self._observations = ObservationBatch(self._network.adapter, shape, as_tiles)
        self._actor = Actor(self._network, self._population.weights[rows])


def _parts(memory: Memory) -> list[np.ndarray]:
    return [*memory.state, memory.previous_action, memory.first]
