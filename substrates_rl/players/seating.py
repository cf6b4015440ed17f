"""Which agents play an episode, and in which seats."""

import dataclasses
import itertools

import numpy as np

NO_SEAT = NO_AGENT = -1


@dataclasses.dataclass(frozen=True)
class Seating:
    roles: tuple[str, ...]  # Each seat's role.
    agent_seats: tuple[int, ...]  # Those that the population fills. The others hold co-players.
    agents: int

    @property
    def agent_roles(self) -> tuple[str, ...]:
        """Each agent's role. Agents cycle through the roles of the population's seats."""
        roles = itertools.cycle(self.roles[seat] for seat in self.agent_seats)
        return tuple(itertools.islice(roles, self.agents))

    def draw(self, seed: int) -> np.ndarray:
        """Draws each agent's seat [agent]: a random one with its role, or NO_SEAT to sit out."""
        generator, roles = np.random.default_rng(seed), np.array(self.agent_roles)
        seats = np.full(self.agents, NO_SEAT)
        for role in dict.fromkeys(self.agent_roles):
            agents = np.flatnonzero(roles == role)
            free = [seat for seat in self.agent_seats if self.roles[seat] == role]
            seats[agents] = generator.permutation(free + [NO_SEAT] * (len(agents) - len(free)))
        return seats
