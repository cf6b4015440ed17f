"""Recurrent PPO (Schulman et al., 2017), from a rollout to the gradient steps.

`PPO` is the rule, `PPOAlgorithm` computes each rollout's advantages, and `PPOLearner` runs the
epochs. No statistic crosses from one network to another.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from encoders.stacked import Weights
from substrates_rl._util.seeds import derive_seed
from substrates_rl.algorithms.base import (
    Algorithm,
    LearnerSpec,
    LearningRule,
    Loss,
    LossContext,
    Statistics,
    Tiles,
    UpdateSpec,
    mean_statistics,
    weighted_mean,
)
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.algorithms.returns import generalised_advantage
from substrates_rl.algorithms.reward_scale import scaled
from substrates_rl.buffers.rollout import Minibatch, RolloutBuffer, Sequences
from substrates_rl.config.sections import PPOSettings
from substrates_rl.networks.functional import entropy_of, taken
from substrates_rl.networks.network import VECTOR, Inputs, Network, Outputs


class Rollout(NamedTuple):
    """One update's experience, all [agent, time, env]."""

    reward: np.ndarray  # The training reward, after scaling.
    value: np.ndarray
    bootstrap: np.ndarray  # The next observation's value, where an episode or the rollout ends.
    first: np.ndarray  # The step starts an episode.
    last: np.ndarray  # The step ends an episode.
    playing: np.ndarray  # The agent has a seat.


class Advantages(NamedTuple):
    """What the policy and the value function learn from, both [agent, time, env]."""

    advantage: np.ndarray
    target: np.ndarray


class PPOBatch(NamedTuple):
    """A minibatch of sequences, all [agent, time, sequence]."""

    action: Tensor
    log_prob: Tensor  # Of the action, when it was taken.
    advantage: Tensor  # Standardised within each agent's minibatch.
    target: Tensor
    weight: Tensor  # 0 where the agent sat out. Its mean over an agent's minibatch is 1.


@dataclasses.dataclass(frozen=True)
class PPO(LearningRule):
    settings: PPOSettings

    def advantages(self, rollout: Rollout) -> Advantages:
        """Computes GAE with `gae_lambda`, and lambda-returns with `value_lambda` as targets."""
        settings = self.settings
        steps = rollout.reward, rollout.value, rollout.bootstrap, rollout.last, settings.gamma
        return Advantages(
            generalised_advantage(*steps, settings.gae_lambda),
            generalised_advantage(*steps, settings.value_lambda) + rollout.value,
        )

    def loss(self, outputs: Outputs, batch: PPOBatch, context: LossContext) -> Loss:
        """Computes the clipped objective for each step.

        loss = -min(ratio A, clip(ratio) A) + value_cost (V - target)² / 2 - entropy_cost H
        """
        settings = self.settings.after(context.agent_steps)
        log_probs = outputs.logits.log_softmax(-1)
        log_ratio = taken(log_probs, batch.action) - batch.log_prob
        ratio = log_ratio.exp()
        clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
        policy = -torch.minimum(ratio * batch.advantage, clipped * batch.advantage)
        value = 0.5 * (outputs.value - batch.target).square()
        entropy = entropy_of(log_probs)
        total = policy + settings.value_cost * value - settings.entropy_cost * entropy
        with torch.no_grad():
            statistics = {
                "policy_loss": policy,
                "value_loss": value,
                "entropy": entropy,
                "approx_kl": ratio - 1 - log_ratio,
                "clip_fraction": (ratio != clipped).float(),
            }
        return Loss(total, statistics)


class PPOAlgorithm(Algorithm):
    """Learns from each rollout once, and then discards it."""

    def __init__(self, rule: PPO, spec: LearnerSpec, buffer: RolloutBuffer) -> None:
        super().__init__(spec, buffer, rule.settings.gamma)
        self._rule = rule
        self.uses_muon = rule.settings.optimiser == "muon"
        self._largest_reward = 0.0

    def prepare(self, update: int, agent_steps: int) -> UpdateSpec:
        buffer = self.buffer
        rollout = Rollout(*(buffer[name] for name in Rollout._fields))
        if self._rule.settings.scale_rewards:
            spreads = self.reward_scale.observe(buffer)
            rollout = rollout._replace(reward=scaled(rollout.reward, spreads))
        self._largest_reward = float(np.abs(rollout.reward).max())
        buffer["advantage"][:], buffer["target"][:] = self._rule.advantages(rollout)
        count = self.spec.gradient_steps_per_update
        return UpdateSpec(update, agent_steps, range(update * count + 1, (update + 1) * count + 1))

    def learner(self, optimiser: StackedOptimiser, rows: range) -> "PPOLearner":
        return PPOLearner(self._rule, self.spec, self.buffer, optimiser, rows)

    def metrics(self, statistics: Statistics) -> dict[str, Any]:
        playing = self.buffer["playing"]
        target, value = self.buffer["target"][playing], self.buffer["value"][playing]
        spread, unexplained = float(target.var()), float((target - value).var())
        took_part = playing.any((1, 2)).repeat(self.spec.rows.shards)
        return {
            **{name: float(values[took_part].mean()) for name, values in statistics.items()},
            "explained_variance": 1 - unexplained / spread if spread else None,
            "least_entropy": float(statistics["entropy"][took_part].min()),
            "largest_value": float(np.abs(value).max()),
            "largest_reward": self._largest_reward,
        }


class PPOLearner:
    """Trains `rows` of the weights on a rollout whose advantages are filled in."""

    def __init__(
        self,
        rule: PPO,
        spec: LearnerSpec,
        buffer: RolloutBuffer,
        optimiser: StackedOptimiser,
        rows: range,
    ) -> None:
        self._rule, self._spec, self._buffer, self._optimiser = rule, spec, buffer, optimiser
        self._network = spec.network.on(spec.device)
        self._agents, self._own_shards = np.divmod(rows, spec.rows.shards)

    def learn(self, tiles: Tiles, update: UpdateSpec) -> Statistics:
        settings, device = self._rule.settings.after(update.agent_steps), self._spec.device
        dictionaries = {key: torch.tensor(own, device=device) for key, own in tiles.items()}
        sequences, history, had_steps = self._buffer.sequences_on(device), [], []
        played = self._buffer.played_sequences()
        for number, order in zip(update.gradient_steps, self._orders(update.update), strict=True):
            minibatch, batch = self._shard(sequences, order)
            weights = self._optimiser.weights()
            inputs = minibatch_inputs(self._network, minibatch, dictionaries)
            outputs = self._network.bind(weights)(inputs, minibatch.state)
            context = LossContext(update.agent_steps, number)
            loss = self._loss_with_heads(weights, outputs, minibatch, batch, context)
            weighted_mean(loss.total, batch.weight).sum().backward()
            with torch.no_grad():
                statistics = {n: weighted_mean(x, batch.weight) for n, x in loss.statistics.items()}
            statistics["grad_norm"] = self._optimiser.step(
                weights, settings.learning_rate, settings.max_grad_norm, number
            )
            history.append(statistics)
            had_steps.append(torch.from_numpy(played[self._agents[:, None], order].any(1)))
        self._optimiser.publish()
        return mean_statistics(history, had_steps)

    def _loss_with_heads(
        self,
        weights: Weights,
        outputs: Outputs,
        minibatch: Minibatch,
        batch: PPOBatch,
        context: LossContext,
    ) -> Loss:
        """A head may replace the critic, and may add a loss of its own."""
        heads = self._network.modules.heads
        fields = {**minibatch.fields, "features": outputs.features, "logits": outputs.logits}
        for value in heads.call("value", weights, fields).values():
            outputs = outputs._replace(value=value)
        extra = {f"{name}_loss": x for name, x in heads.call("loss", weights, fields).items()}
        loss = self._rule.loss(outputs, batch, context)
        return Loss(sum(extra.values(), loss.total), loss.statistics | extra)

    def _orders(self, update: int) -> np.ndarray:
        """Shuffles each agent's sequences for each epoch: [gradient step, row, sequence]."""
        settings, played = self._rule.settings, self._buffer.played_sequences()
        # A step takes as many sequences from every agent, so those that sat out more get padding.
        unit = settings.minibatches * self._spec.rows.shards
        count = -(-played.sum(1).max() // unit) * unit
        orders = []
        for agent in self._agents:
            seed = derive_seed(self._spec.seed, "minibatches", agent, update)
            generator = np.random.default_rng(seed)
            chosen = np.argsort(~played[agent], kind="stable")[:count]
            epochs = [generator.permutation(chosen) for _ in range(settings.epochs)]
            orders.append(np.reshape(epochs, (settings.epochs * settings.minibatches, -1)))
        return np.stack(orders, 1)

    def _shard(self, sequences: Sequences, order: np.ndarray) -> tuple[Minibatch, PPOBatch]:
        """Takes each row's shard of its agent's minibatch, `order` [row, sequence]."""
        rows, own, shards = np.arange(len(order)), self._own_shards, self._spec.rows.shards
        minibatch = sequences.minibatch(
            self._agents, order.reshape(len(rows), shards, -1)[rows, own]
        )
        whole = minibatch.fields
        if shards > 1:
            whole = {n: sequences.field(n, self._agents, order) for n in ("playing", "advantage")}
        playing = whole["playing"].float()
        weight = playing / playing.mean((1, 2), keepdim=True).clamp(min=1e-8)
        advantage = _standardised(whole["advantage"], weight, self._rule.settings.advantage_damping)
        if shards > 1:
            advantage, weight = (
                x.unflatten(2, (shards, -1))[rows, :, own] for x in (advantage, weight)
            )
        action, log_prob, target = (minibatch.fields[n] for n in ("action", "log_prob", "target"))
        return minibatch, PPOBatch(action, log_prob, advantage, target, weight)


def minibatch_inputs(network: Network, batch: Minibatch, tiles: Mapping[str, Tensor]) -> Inputs:
    """Picks the network's inputs from a minibatch."""
    observations = {key: batch.fields[key] for key in (*network.views, VECTOR)}
    return Inputs(observations, tiles, batch.fields["previous_action"], batch.fields["first"])


def _standardised(values: torch.Tensor, weight: torch.Tensor, damping: float) -> torch.Tensor:
    """Standardises advantages within each agent's minibatch.

    Where rewards are rare, this keeps the few minibatches with a reward from dominating the many
    without one. The smallest advantages are only the critic's errors, though, and without `damping`
    they are scaled up to full size.
    """
    rows, weight = values.flatten(1), weight.flatten(1)
    centred = rows - (rows * weight).mean(1, keepdim=True)
    spread = (centred.square() * weight).mean(1, keepdim=True).sqrt()
    return (centred / (spread + damping + 1e-8)).view_as(values)
