"""Collects the inputs of a run's heads, and applies their rewards and critic to a rollout."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.networks.actor import Decision
from substrates_rl.networks.head_stack import SEEN
from substrates_rl.networks.network import Network
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step, WorkerRollout
from substrates_rl.specs import ArraySpec


class HeadsSpec(NamedTuple):
    network: Network

    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        return self.network.modules.heads.specs

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return _Heads(self.network, environments, briefing)


class _Heads(Hook):
    def __init__(self, network: Network, environments: Environments, briefing: Briefing) -> None:
        super().__init__(environments, briefing)
        self._heads, self._layout = network.modules.heads, network.layout

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        self._weights = self._layout.views(rollout.weights)

    def before_step(self, step: Step) -> None:
        step.fields |= self._situation(step.decision)

    def after_step(self, step: Step) -> None:
        step.fields["actions"] = self._own_seat_first(self.environments.episodes.actions)

    def bootstrap(self, decision: Decision) -> Decision:
        """No step follows, so a critic that reads actions gets those of the last step."""
        if not self._heads.defining("value"):
            return decision
        fields = self._situation(decision) | {"last": np.zeros(decision.value.shape, bool)}
        fields["actions"] = self._own_seat_first(self.environments.episodes.actions)
        [value] = self._call("value", {name: x[:, None] for name, x in fields.items()}).values()
        return decision._replace(value=value[:, 0])

    def end_rollout(self) -> None:
        """Writes the critic's values to the buffer, and adds the learned rewards to it."""
        buffer, envs = self.rollout.buffer, self.rollout.envs
        fields = {name: buffer[name][:, :, envs] for name in (*self._heads.specs, "last")}
        for value in self._call("value", fields).values():
            buffer["value"][:, :, envs] = value
        for name, reward in self._call("reward", fields).items():
            earned = reward * buffer["playing"][:, :, envs]
            buffer["reward"][:, :, envs] += earned
            self.rollout.paid[name] += earned.swapaxes(1, 2).astype(float, order="C").sum(2)

    def _situation(self, decision: Decision) -> dict[str, np.ndarray]:
        """Returns the heads' inputs from before a step, each [agent, env, ...]."""
        playing = self.environments.playing[..., None]
        features = decision.features * playing
        others = (features.sum(0) - features) / np.maximum(playing.sum(0, np.float32) - 1, 1)
        fields = {
            "features": decision.features,
            "others_features": others,
            "logits": decision.logits,
        }
        for key in self._heads.observed():
            by_seat = self.environments.episodes.batch.observe(key).astype(np.float32)
            fields[SEEN + key] = self._own_seat_first(by_seat)
        return fields

    @torch.inference_mode()
    def _call(self, method: str, fields: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Calls the heads on one environment at a time, so results do not depend on the workers."""
        results = [
            self._heads.call(
                method, self._weights, {n: torch.tensor(x[:, :, [env]]) for n, x in fields.items()}
            )
            for env in range(fields["last"].shape[2])
            if self._heads.defining(method)
        ]
        return {
            name: np.concatenate([r[name] for r in results], 2)
            for name in self._heads.defining(method)
        }

    def _own_seat_first(self, by_seat: np.ndarray) -> np.ndarray:
        """Maps [env, seat, ...] to [agent, env, seat, ...], with each agent's own seat first."""
        envs, seats = by_seat.shape[:2]
        order = (self.environments.seats[..., None] + np.arange(seats)) % seats
        return by_seat[np.arange(envs)[:, None], order]
