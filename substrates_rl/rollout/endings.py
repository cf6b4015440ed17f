"""Stores how episodes end. A replay recomputes the last value whenever it samples one."""

from collections.abc import Mapping
from typing import NamedTuple

from substrates_rl.buffers.replay import FINAL
from substrates_rl.engine.level import Outcome
from substrates_rl.networks.network import VECTOR
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step
from substrates_rl.specs import ArraySpec


class EndingsSpec(NamedTuple):
    fields: Mapping[str, ArraySpec]

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return _Endings(environments, briefing)


class _Endings(Hook):
    def after_step(self, step: Step) -> None:
        outcomes, seen = self.environments.episodes.outcomes, self.environments.observations
        step.fields["terminal"] = outcomes == Outcome.TERMINATED
        if (outcomes == Outcome.TRUNCATED).any():
            final = {**seen.frames, VECTOR: seen.vector}
            step.fields |= {FINAL + key: array for key, array in final.items()}
