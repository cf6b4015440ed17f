"""Shows a league's learners what the best response to their partner would do in their place."""

import numpy as np
import torch

from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.networks.actor import Memory, RoutedActor, fresh_memory
from substrates_rl.networks.network import Network
from substrates_rl.leagues.hook import LeagueRunner


class Adviser:
    """Runs the diverse partners' network on the learners' episodes, with a memory of its own."""

    def __init__(self, network: Network, league: LeagueRunner) -> None:
        self._network, self._league, seats = network, league, league.rows.shape
        self._state, self._draws = fresh_memory(network, *seats).state, np.zeros(seats)
        self._silence = np.zeros((*seats, network.actions), np.float32)

    def start_rollout(self, pool: torch.Tensor, weight: float) -> None:
        self._weight = weight
        self._rows: np.ndarray = np.zeros(0)
        self._actor = RoutedActor(self._network, pool) if weight else None

    def advise(self, observations: ObservationBatch, memory: Memory) -> np.ndarray:
        """Returns action probabilities [agent, env, action], times the weight of their loss."""
        rows, told = self._league.adviser_rows, self._league.best_responses
        if not self._actor or rows.max() < 0:
            for leaf in self._state:  # As the actor does for seats without a row.
                leaf.fill(0)
            return self._silence
        if not np.array_equal(rows, self._rows):
            self._rows = rows.copy()
            self._actor.route(rows)
        own = memory._replace(state=self._state)
        decision = self._actor.act(observations, own, self._draws, told)
        self._state = decision.memory.state
        return np.exp(decision.logits) * (self._weight * (rows >= 0))[..., None]
