"""Recurrent DQN, double and duelling: the policy head gives A, and the value head V."""

import dataclasses

from substrates_rl.algorithms.off_policy.rule import Bootstrap, Estimates, OffPolicyRule
from substrates_rl.config.sections import DQNSettings
from substrates_rl.networks.behaviour import Behaviour, greedy_policy


@dataclasses.dataclass(frozen=True)
class DQN(OffPolicyRule):
    settings: DQNSettings
    has_critics = False

    def behaviour(self, agent_steps: int) -> Behaviour:
        return Behaviour(
            greedy=True, epsilon=self.exploration(1, self.settings.final_epsilon, agent_steps)
        )

    @property
    def play(self) -> Behaviour:
        """Epsilon-greedy, because a purely greedy agent can stay stuck for a whole episode."""
        return Behaviour(greedy=True, epsilon=self.settings.final_epsilon)

    def bootstrap(self, online: Estimates, target: Estimates) -> Bootstrap:
        """Selects the action with the online network, and values it with the target network."""
        return Bootstrap(greedy_policy(online.q[0]), target.q[0])
