"""A source of actions to imitate: a scripted teacher, a run's origin or a best response."""

from collections.abc import Mapping

import numpy as np
import torch

from encoders.stacked import Weights
from substrates_rl.config.schedule import Schedule
from substrates_rl.networks.actor import Actor, fresh_memory
from substrates_rl.networks.network import Network, Outputs
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step, WorkerRollout
from substrates_rl.specs import ArraySpec

ADVICE = "advice"


def advice_fields(actions: int) -> dict[str, ArraySpec]:
    return {ADVICE: ArraySpec((actions,), np.dtype(np.float32))}


class Adviser(Hook):
    """Stores action probabilities, times the weight of the loss for acting unlike them."""

    schedule: Schedule

    def advise(self, step: Step) -> np.ndarray | float:
        """Returns probabilities [agent, env, action], which are all 0 where it has no advice."""
        raise NotImplementedError

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        self.weight = self.schedule.at(self.briefing.progress)

    def before_step(self, step: Step) -> None:
        step.fields[ADVICE] = self.weight * self.advise(step) + step.fields.get(
            ADVICE, np.float32(0)
        )


class NetworkAdviser(Adviser):
    """Follows the learners' episodes with another network, which has a state of its own."""

    def __init__(self, network: Network, environments: Environments, briefing: Briefing) -> None:
        super().__init__(environments, briefing)
        seats = environments.seats.shape
        self._state, self._draws = fresh_memory(network, *seats).state, np.zeros(seats)

    def _policy(self, actor: Actor, step: Step, conditioning: np.ndarray | None) -> np.ndarray:
        memory = step.memory._replace(state=self._state)
        decision = actor.act(self.environments.observations, memory, self._draws, conditioning)
        self._state = decision.memory.state
        return np.exp(decision.logits)


def imitation_loss(
    weights: Weights, outputs: Outputs, fields: Mapping[str, torch.Tensor]
) -> tuple[Outputs, dict[str, torch.Tensor]]:
    return outputs, {"advice_loss": -(fields[ADVICE] * outputs.logits.log_softmax(-1)).sum(-1)}
