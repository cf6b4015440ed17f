"""Recurrent PPO. No statistic crosses from one network to another."""

from collections.abc import Mapping

import numpy as np
import torch

from substrates_rl.agents.network import VECTOR, Inputs, Network, Outputs
from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.agents.per_action import entropy_of, taken
from substrates_rl.agents.returns import generalised_advantage
from substrates_rl.agents.reward_scale import RewardScale, scaled
from substrates_rl.agents.rows import Groups
from substrates_rl.agents.settings import PPOSettings
from substrates_rl.buffers.rollout import Minibatch, RolloutBuffer, Sequences
from substrates_rl.engine.seeds import derive_seed


def ppo_loss(
    outputs: Outputs,
    batch: Mapping[str, torch.Tensor],
    settings: PPOSettings,
    extra_losses: Mapping[str, torch.Tensor] | None = None,
) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
    """Each agent's loss and statistics, [agent], from steps [agent, time, sequence].

    loss = -min(ratio A, clip(ratio) A) + value_cost (V - target)² / 2 - entropy_cost H + extra

    If the batch has a "weight", each step counts by it.
    """

    def mean(term: torch.Tensor) -> torch.Tensor:
        return (term * batch["weight"] if "weight" in batch else term).flatten(1).mean(1)

    extra = {f"{name}_loss": term for name, term in (extra_losses or {}).items()}
    log_probs = outputs.logits.log_softmax(-1)
    log_ratio = taken(log_probs, batch["action"]) - batch["log_prob"]
    ratio, advantage = log_ratio.exp(), batch["advantage"]
    clipped = ratio.clamp(1 - settings.clip, 1 + settings.clip)
    policy = -torch.minimum(ratio * advantage, clipped * advantage)
    value = 0.5 * (outputs.value - batch["target"]).square()
    entropy = entropy_of(log_probs)
    loss = policy + settings.value_cost * value - settings.entropy_cost * entropy
    loss = sum(extra.values(), loss)
    with torch.no_grad():
        terms = {
            "policy_loss": policy,
            "value_loss": value,
            "entropy": entropy,
            "approx_kl": ratio - 1 - log_ratio,
            "clip_fraction": (ratio != clipped).float(),
        }
        statistics = {name: mean(term) for name, term in (terms | extra).items()}
    return mean(loss), statistics


def _standardised(values: torch.Tensor, weight: torch.Tensor, damping: float) -> torch.Tensor:
    """Within each agent's minibatch.

    Where rewards are rare, that keeps the faint signal of the many minibatches without one from
    being drowned by the few that have one. But the faintest advantages are only the critic's
    errors, and without `damping` the policy follows those at full strength.
    """
    rows, weight = values.flatten(1), weight.flatten(1)
    centred = rows - (rows * weight).mean(1, keepdim=True)
    spread = (centred.square() * weight).mean(1, keepdim=True).sqrt()
    return (centred / (spread + damping + 1e-8)).view_as(values)


def minibatch_inputs(
    network: Network, batch: Minibatch, tiles: Mapping[str, torch.Tensor]
) -> Inputs:
    observations = {key: batch.fields[key] for key in (*network.views, VECTOR)}
    return Inputs(observations, tiles, batch.fields["previous_action"], batch.fields["first"])


class Targets:
    """Fills a rollout's advantages and value targets, and keeps each network's reward scale."""

    def __init__(self, settings: PPOSettings, groups: Groups, envs: int) -> None:
        self._settings = settings
        self.scale = RewardScale(settings.gamma, groups, envs)
        self.largest_reward = 0.0  # In size, as the last rollout was learned from.

    def fill(self, buffer: RolloutBuffer) -> None:
        settings, reward = self._settings, buffer["reward"]
        if settings.scale_rewards:
            reward = scaled(reward, self.scale.observe(buffer))
        self.largest_reward = float(np.abs(reward).max())
        steps = reward, buffer["value"], buffer["bootstrap"], buffer["last"], settings.gamma
        buffer["advantage"][:] = generalised_advantage(*steps, settings.gae_lambda)
        buffer["target"][:] = generalised_advantage(*steps, settings.value_lambda) + buffer["value"]


class PPOLearner:
    """Trains `rows` of the weights on a rollout whose targets are filled."""

    def __init__(
        self,
        settings: PPOSettings,
        network: Network,
        optimiser: StackedAdam,
        rows: range,
        seed: int,
        shards: int = 1,
        device: str = "cpu",
        steps_per_update: int = 0,
    ) -> None:
        self._steps_per_update = steps_per_update
        self._settings = settings
        self._network = network.on(device)
        self._optimiser = optimiser
        self._agents, self._own_shards = np.divmod(rows, shards)
        self._shards = shards
        self._seed = seed
        self._device = device

    def learn(
        self, buffer: RolloutBuffer, tiles: Mapping[str, np.ndarray], update: int
    ) -> dict[str, np.ndarray]:
        """Returns statistics [row], averaged over the gradient steps. Updates count from 0."""
        settings, network = self._settings.after(update * self._steps_per_update), self._network
        dictionaries = {key: torch.tensor(t, device=self._device) for key, t in tiles.items()}
        played = buffer.played_sequences()
        # A step takes as many sequences from every agent, so those that sat out more get padding.
        unit = settings.minibatches * self._shards
        count = -(-played.sum(1).max() // unit) * unit
        orders = np.stack([self._order(played[a], count, a, update) for a in self._agents], 1)
        sequences, history = buffer.sequences_on(self._device), []
        for number, order in enumerate(orders, start=update * len(orders) + 1):
            batch = self._shard(sequences, order)
            weights = self._optimiser.weights()
            inputs = minibatch_inputs(network, batch, dictionaries)
            outputs = network.bind(weights)(inputs, batch.state)
            fields = batch.fields | {"features": outputs.features, "logits": outputs.logits}
            for value in network.modules.heads.call("value", weights, fields).values():
                outputs = outputs._replace(value=value)
            extra_losses = network.modules.heads.call("loss", weights, fields)
            loss, statistics = ppo_loss(outputs, fields, settings, extra_losses)
            loss.sum().backward()
            statistics["grad_norm"] = self._optimiser.step(
                weights, settings.learning_rate, settings.max_grad_norm, number
            )
            history.append(statistics)
        return self._optimiser.publish(history)

    def _shard(self, sequences: Sequences, order: np.ndarray) -> Minibatch:
        """Each row's part of its agent's minibatch, `order` [row, sequence]."""
        rows, own = np.arange(len(order)), self._own_shards
        batch = sequences.minibatch(
            self._agents, order.reshape(len(rows), self._shards, -1)[rows, own]
        )
        playing = sequences.field("playing", self._agents, order).float()
        weight = playing / playing.mean((1, 2), keepdim=True).clamp(min=1e-8)
        advantage = sequences.field("advantage", self._agents, order)
        advantage = _standardised(advantage, weight, self._settings.advantage_damping)
        for name, whole in {"advantage": advantage, "weight": weight}.items():
            batch.fields[name] = whole.unflatten(2, (self._shards, -1))[rows, :, own]
        return batch

    def _order(self, played: np.ndarray, count: int, agent: int, update: int) -> np.ndarray:
        """One agent's `count` sequences of each epoch, as [gradient step, sequence]."""
        generator = np.random.default_rng(derive_seed(self._seed, "minibatches", agent, update))
        chosen = np.argsort(~played, kind="stable")[:count]
        epochs = [generator.permutation(chosen) for _ in range(self._settings.epochs)]
        return np.concatenate(epochs).reshape(len(epochs) * self._settings.minibatches, -1)
