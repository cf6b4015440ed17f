"""Collects the inputs of a run's heads, and applies their rewards and critic to a rollout."""

import numpy as np
import torch

from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.rollout.environments import Environments
from substrates_rl.networks.actor import Decision
from substrates_rl.networks.head_stack import SEEN
from substrates_rl.networks.network import Network


class HeadRunner:
    """Runs the heads for one rollout, during which `weights` [agent, size] must not change."""

    def __init__(self, network: Network, weights: torch.Tensor, environments: Environments) -> None:
        self._heads = network.modules.heads
        self._weights = network.layout.views(weights)
        self._environments = environments

    def situation(self, decision: Decision) -> dict[str, np.ndarray]:
        """Returns the heads' inputs from before a step, each [agent, env, ...]."""
        environments = self._environments
        playing = environments.playing[..., None]
        features = decision.features * playing
        others = (features.sum(0) - features) / np.maximum(playing.sum(0, np.float32) - 1, 1)
        fields = {
            "features": decision.features,
            "others_features": others,
            "logits": decision.logits,
        }
        for key in self._heads.observed():
            by_seat = np.array(
                [level.observe_all(key) for level in environments.levels], np.float32
            )
            fields[SEEN + key] = self._own_seat_first(by_seat)
        return fields

    def actions(self) -> np.ndarray:
        """Returns the actions of the step just taken, [agent, env, seat], own seat first."""
        return self._own_seat_first(self._environments.actions)

    def value(self, decision: Decision) -> np.ndarray:
        """Computes bootstrap values [agent, env].

        No step follows, so a critic that reads actions gets those of the last step.
        """
        if not self._heads.defining("value"):
            return decision.value
        last = np.zeros(decision.value.shape, bool)
        fields = self.situation(decision) | {"actions": self.actions(), "last": last}
        [value] = self._call("value", {name: x[:, None] for name, x in fields.items()}).values()
        return value[:, 0]

    def finish(self, buffer: RolloutBuffer, envs: slice) -> dict[str, np.ndarray]:
        """Writes the critic's values to `buffer`, and adds the learned rewards to it.

        Returns:
            The sum of each head's rewards, [env], by the name of its metric.
        """
        fields = {name: buffer[name][:, :, envs] for name in (*self._heads.specs, "last")}
        for value in self._call("value", fields).values():
            buffer["value"][:, :, envs] = value
        sums = {}
        for name, reward in self._call("reward", fields).items():
            earned = reward * buffer["playing"][:, :, envs]
            buffer["reward"][:, :, envs] += earned
            sums[f"{name}_reward_per_step"] = np.array(
                [own.sum(dtype=float) for own in earned.T.copy()]
            )
        return sums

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
        order = (self._environments.seats[..., None] + np.arange(seats)) % seats
        return by_seat[np.arange(envs)[:, None], order]
