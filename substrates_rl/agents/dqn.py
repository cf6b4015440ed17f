"""Recurrent DQN, double and duelling: the policy head gives A, and the value head V."""

import dataclasses

from substrates_rl.agents.behaviour import Behaviour, greedy_policy
from substrates_rl.agents.off_policy import Bootstrap, Estimates, OffPolicyAlgorithm, scheduled
from substrates_rl.agents.settings import DQNSettings


@dataclasses.dataclass(frozen=True)
class DQN(OffPolicyAlgorithm):
    settings: DQNSettings
    has_actor = False

    def behaviour(self, exploration: float) -> Behaviour:
        return Behaviour(
            greedy=True, epsilon=scheduled(1, self.settings.final_epsilon, exploration)
        )

    @property
    def play(self) -> Behaviour:
        """A purely greedy agent can walk into one wall for a whole episode."""
        return self.behaviour(exploration=0)

    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        """The online network chooses the action, and the target network values it."""
        return Bootstrap(greedy_policy(online.q[0]), target.q[0])
