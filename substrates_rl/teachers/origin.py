"""Lets the agents that a run started from advise it, so that it leaves their ways gradually."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.config.schedule import Schedule
from substrates_rl.networks.actor import Actor
from substrates_rl.networks.network import Network
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step, WorkerRollout
from substrates_rl.specs import ArraySpec
from substrates_rl.teachers.adviser import NetworkAdviser, advice_fields


class OriginSpec(NamedTuple):
    network: Network
    weights: np.ndarray  # At the start of the run, [agent, size].
    schedule: Schedule

    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        return advice_fields(self.network.actions)

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return _OriginAdviser(self, environments, briefing)


class _OriginAdviser(NetworkAdviser):
    def __init__(self, spec: OriginSpec, environments: Environments, briefing: Briefing) -> None:
        super().__init__(spec.network, environments, briefing)
        self._spec, self.schedule, seats = spec, spec.schedule, environments.seats.shape
        conditioning = spec.network.conditioning
        self._zeros = np.zeros((*seats, conditioning.size), np.float32) if conditioning else None

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        weights = torch.from_numpy(self._spec.weights)
        self._actor = Actor(self._spec.network, weights) if self.weight else None

    def advise(self, step: Step) -> np.ndarray | float:
        if not self._actor:
            return 0.0
        return self._policy(self._actor, step, self._zeros)
