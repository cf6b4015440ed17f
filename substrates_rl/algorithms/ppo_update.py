"""One on-policy update: a rollout's advantages, and then epochs of gradient steps.

No statistic crosses from one network to another.
"""

import functools
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from encoders.stacked import Weights
from substrates_rl import plugins
from substrates_rl._util.seeds import derive_seed
from substrates_rl.algorithms.advantages import Advantage, Rollout
from substrates_rl.algorithms.base import (
    Algorithm,
    LearnerSpec,
    Loss,
    LossContext,
    Statistics,
    Tiles,
    UpdateSpec,
    mean_statistics,
    weighted_mean,
)
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.algorithms.ppo import PPO, PPOBatch
from substrates_rl.algorithms.returns import generalised_advantage
from substrates_rl.algorithms.reward_scale import scaled
from substrates_rl.buffers.rollout import Minibatch, RolloutBuffer, Sequences
from substrates_rl.config.sections import ScheduledPPOSettings
from substrates_rl.errors import InputError
from substrates_rl.networks.functional import entropy_of
from substrates_rl.networks.network import CONDITIONING, VECTOR, Inputs, Network, Outputs


class Parts(Protocol):
    """Builds the plug-ins of an on-policy algorithm."""

    @property
    def config(self) -> Mapping[str, Any]: ...

    def ppo(self) -> PPO: ...

    def advantage(self) -> Advantage: ...


class PPOAlgorithm(Algorithm):
    """Learns from each rollout once, and then discards it."""

    def __init__(self, parts: Parts, spec: LearnerSpec, buffer: RolloutBuffer) -> None:
        self._parts, self._settings = parts, ScheduledPPOSettings(**parts.config["ppo"])
        super().__init__(spec, buffer, self._settings.gamma)
        self.uses_muon = self._settings.optimiser == "muon"
        self._largest_reward = 0.0

    def prepare(self, update: int, agent_steps: int) -> UpdateSpec:
        buffer, settings = self.buffer, self._settings
        names = [
            *Rollout._fields[:-1],
            "has_critic" if self.spec.has_frozen_critics else "playing",
        ]
        rollout = Rollout(*(buffer[name] for name in names))
        if settings.scale_rewards:
            spreads = self.reward_scale.observe(buffer)
            rollout = rollout._replace(reward=scaled(rollout.reward, spreads))
        self._largest_reward = float(np.abs(rollout.reward).max())
        steps = rollout.reward, rollout.value, rollout.bootstrap, rollout.last, settings.gamma
        buffer["target"][:] = generalised_advantage(*steps, settings.value_lambda) + rollout.value
        buffer["advantage"][:] = self._advantages(rollout)
        count = self.spec.gradient_steps_per_update
        return UpdateSpec(update, agent_steps, range(update * count + 1, (update + 1) * count + 1))

    def learner(self, optimiser: StackedOptimiser, rows: range) -> "PPOLearner":
        return PPOLearner(self._parts, self.spec, self.buffer, optimiser, rows)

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

    @functools.cached_property
    def _estimator(self) -> Advantage:
        """Built on first use, so that it is never sent to a worker."""
        return self._parts.advantage()

    def _advantages(self, rollout: Rollout) -> np.ndarray:
        name, shape = self._parts.config["advantage"], rollout.reward.shape
        with plugins.plugin_errors(name, "be called with a rollout"):
            result = np.asarray(self._estimator(Rollout(*map(np.copy, rollout))), np.float32)
        is_diverged = not np.isfinite(rollout.value).all()  # The trainer reports that.
        if result.shape != shape or not (is_diverged or np.isfinite(result).all()):
            raise InputError(
                f"{name} must give finite advantages [agent, time, env], here {list(shape)}; it "
                f"gave {'NaN or infinity' if result.shape == shape else list(result.shape)}."
            )
        return result


class PPOLearner:
    """Trains `rows` of the weights on a rollout whose advantages are filled in."""

    def __init__(
        self,
        parts: Parts,
        spec: LearnerSpec,
        buffer: RolloutBuffer,
        optimiser: StackedOptimiser,
        rows: range,
    ) -> None:
        self._name, self._rule = parts.config["algorithm"], parts.ppo()
        self._settings = ScheduledPPOSettings(**parts.config["ppo"])
        self._spec, self._buffer, self._optimiser = spec, buffer, optimiser
        self._network = spec.network.on(spec.device)
        self._agents, self._shards = np.divmod(rows, spec.rows.shards)

    def learn(self, tiles: Tiles, update: UpdateSpec) -> Statistics:
        settings, device = (
            self._settings.after(update.agent_steps, update.seconds),
            self._spec.device,
        )
        dictionaries = {key: torch.tensor(x, device=device) for key, x in tiles.items()}
        sequences, history, had_steps = self._buffer.sequences_on(device), [], []
        played = self._buffer.played_sequences().ravel()
        for number, order in zip(update.gradient_steps, self._orders(update.update), strict=True):
            minibatch, batch = self._shard(sequences, order)
            weights = self._optimiser.weights()
            inputs = minibatch_inputs(self._network, minibatch, dictionaries)
            outputs = self._network.bind(weights)(inputs, minibatch.state)
            context = LossContext(update.agent_steps, number, update.seconds)
            loss = self._loss_with_heads(weights, outputs, minibatch, batch, context)
            weighted_mean(loss.total, batch.weight).sum().backward()
            with torch.no_grad():
                statistics = {n: weighted_mean(x, batch.weight) for n, x in loss.statistics.items()}
            statistics["grad_norm"] = self._optimiser.step(
                weights, settings.learning_rate, settings.max_grad_norm, number
            )
            history.append(statistics)
            had_steps.append(torch.from_numpy(played[order].any(1)))
        if settings.weight_decay:  # For all of the update's steps in one pass over the weights.
            steps = torch.stack([step["grad_norm"] > 0 for step in history]).sum(0)
            self._optimiser.decay(steps * settings.learning_rate * settings.weight_decay)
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
        """Features may change the values and add losses. So may the user's heads, after them."""
        heads, extra = self._network.modules.heads, dict[str, Tensor]()
        fields = {**minibatch.fields, "features": outputs.features, "logits": outputs.logits}
        for extra_loss in self._spec.losses:
            outputs, losses = extra_loss(weights, outputs, fields)
            extra |= losses
        for value in heads.call("value", weights, fields).values():
            outputs = outputs._replace(value=value)
        extra |= {f"{name}_loss": x for name, x in heads.call("loss", weights, fields).items()}
        loss = self._checked_loss(outputs, batch, context)
        if "entropy" not in loss.statistics:  # The health checks read it.
            extra_statistics = {"entropy": entropy_of(outputs.logits.detach().log_softmax(-1))}
            loss = Loss(loss.total, loss.statistics | extra_statistics)
        return Loss(sum(extra.values(), loss.total), loss.statistics | extra)

    def _checked_loss(self, outputs: Outputs, batch: PPOBatch, context: LossContext) -> Loss:
        with plugins.plugin_errors(self._name, "run loss(outputs, batch, context)"):
            loss = self._rule.loss(outputs, batch, context)
        shape = batch.weight.shape
        terms = [loss.total, *loss.statistics.values()] if isinstance(loss, Loss) else [None]
        if not all(isinstance(term, Tensor) and term.shape == shape for term in terms):
            raise InputError(
                f"{self._name}: loss must give Loss(total, statistics), each a tensor "
                f"[agent, time, sequence], here {list(shape)}. Do not take their means."
            )
        if not loss.total.requires_grad:
            raise InputError(f"{self._name}: the total loss must depend on `outputs`.")
        return loss

    def _orders(self, update: int) -> np.ndarray:
        """Shuffles each agent's sequences for each epoch: [gradient step, row, sequence].

        Sequences are numbered through all agents, as agent 0's would be if it had them all.
        """
        settings, played = self._settings, self._buffer.played_sequences()
        owned = np.arange(played.size).reshape(played.shape)
        # In a league, most agents' seats may be partners'. Agents with one network even that out.
        for group in self._spec.rows.agent_groups if self._spec.has_partners else ():
            numbers = owned[group].ravel()
            numbers = numbers[np.argsort(~played.flat[numbers], kind="stable")]
            owned[group] = numbers.reshape(-1, len(group)).T
        played = played.flat[owned]
        # A step takes as many sequences from every agent, so those that played less get padding.
        unit = settings.minibatches * self._spec.rows.shards
        count = -(-played.sum(1).max() // unit) * unit
        orders = []
        for agent in self._agents:
            seed = derive_seed(self._spec.seed, "minibatches", agent, update)
            generator = np.random.default_rng(seed)
            chosen = owned[agent, np.argsort(~played[agent], kind="stable")[:count]]
            epochs = [generator.permutation(chosen) for _ in range(settings.epochs)]
            orders.append(np.reshape(epochs, (settings.epochs * settings.minibatches, -1)))
        return np.stack(orders, 1)

    def _shard(self, sequences: Sequences, order: np.ndarray) -> tuple[Minibatch, PPOBatch]:
        """Takes each row's shard of its agent's minibatch, `order` [row, sequence]."""
        rows, shard, shards = np.arange(len(order)), self._shards, self._spec.rows.shards
        origin = np.zeros_like(self._agents)
        minibatch = sequences.minibatch(origin, order.reshape(len(rows), shards, -1)[rows, shard])
        whole = minibatch.fields
        if shards > 1:
            whole = {n: sequences.field(n, origin, order) for n in ("playing", "advantage")}
        playing = whole["playing"].float()
        weight = playing / playing.mean((1, 2), keepdim=True).clamp(min=1e-8)
        advantage = _standardised(whole["advantage"], weight, self._settings.advantage_damping)
        if shards > 1:
            advantage, weight = (
                x.unflatten(2, (shards, -1))[rows, :, shard] for x in (advantage, weight)
            )
        action, log_prob, target = (minibatch.fields[n] for n in ("action", "log_prob", "target"))
        value = minibatch.fields["value"]
        return minibatch, PPOBatch(action, log_prob, advantage, target, weight, value)


def minibatch_inputs(network: Network, batch: Minibatch, tiles: Mapping[str, Tensor]) -> Inputs:
    """Picks the network's inputs from a minibatch."""
    keys = [*network.views, VECTOR, *[CONDITIONING] * bool(network.conditioning)]
    observations = {key: batch.fields[key] for key in keys}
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
