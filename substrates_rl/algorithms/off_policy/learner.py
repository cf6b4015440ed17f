"""Gradient steps on sequences drawn from a replay, for any off-policy rule."""

import numpy as np
import torch
from torch import Tensor

from encoders.kernels.affine import affine, affine_reference
from encoders.stacked import Weights
from substrates_rl._util.seeds import derive_seed
from substrates_rl.algorithms.base import (
    LearnerSpec,
    LossContext,
    Statistics,
    Tiles,
    UpdateSpec,
    mean_statistics,
    weighted_mean,
)
from substrates_rl.algorithms.off_policy.rule import (
    ACTOR_WEIGHTS,
    Estimates,
    OffPolicyRule,
    ReplayBatch,
    Transitions,
)
from substrates_rl.algorithms.optim.stacked import StackedOptimiser
from substrates_rl.algorithms.reward_scale import scaled
from substrates_rl.buffers import samplers
from substrates_rl.buffers.replay import Replay, Windows
from substrates_rl.networks.critics import duelling, twin_values
from substrates_rl.networks.functional import taken
from substrates_rl.networks.network import Inputs, Outputs

_FEW_TILES = 1024  # Above this, it is faster to pass only the tiles that a batch uses.
_WORST_STEPS_SHARE = 0.9  # The largest error's weight in a priority; the mean error has the rest.


class ReplayLearner:
    """Trains the rows of `agents`, each on its own part of the replay."""

    def __init__(
        self,
        rule: OffPolicyRule,
        spec: LearnerSpec,
        replay: Replay,
        optimiser: StackedOptimiser,
        agents: range,
    ) -> None:
        self._rule, self._replay, self._optimiser = rule, replay, optimiser
        self._network = spec.network.on(spec.device)
        self._agents, self._seed, self._device = np.array(agents), spec.seed, spec.device
        has_kernels = spec.device == "cpu" and spec.network.settings.fast_path
        self._linear = affine if has_kernels else affine_reference
        self._sampler: samplers.Sampler = samplers.uniform
        if rule.replay.sampler == "prioritised":
            exponents = rule.replay.priority_exponent, rule.replay.importance_exponent
            self._sampler = samplers.Prioritised(*exponents)

    def learn(self, tiles: Tiles, update: UpdateSpec) -> Statistics:
        rule, replay, history, had_steps = self._rule, self._replay, [], []
        settings = rule.settings
        priorities = replay["priority"].reshape(replay.shape.agents, -1)
        streams = [
            np.random.default_rng(derive_seed(self._seed, "replay", a, update.gradient_steps[0]))
            for a in self._agents.tolist()
        ]
        # An agent that has only sat out so far gets sequence 0, whose steps all have weight 0.
        pools = [np.flatnonzero(replay.learnable(agent)) for agent in self._agents]
        pools = [pool if len(pool) else np.zeros(1, int) for pool in pools]
        for number in update.gradient_steps:
            drawn = [
                self._sampler(priorities[agent, pool], rule.replay.batch_sequences, stream)
                for agent, pool, stream in zip(self._agents, pools, streams, strict=True)
            ]
            picks, importance = zip(*drawn, strict=True)
            sequences = np.stack([pool[at] for pool, at in zip(pools, picks, strict=True)])
            windows = replay.windows(self._agents, sequences)
            weight = windows.usable * np.stack(importance)[:, None]
            weight /= weight.mean((1, 2), keepdims=True).clip(1e-8)
            shape = (*weight.shape[1:], self._network.actions)
            noise = np.stack([stream.gumbel(size=shape) for stream in streams])

            weights = self._optimiser.weights()
            steps = self._transitions(windows, update.reward_spreads)
            online, slow = self._unroll(weights, windows, tiles)
            with torch.no_grad():
                target = rule.targets(rule.bootstrap(online, slow), steps)
            batch = ReplayBatch(steps.action[:, :-1], target, *map(self._tensor, (weight, noise)))
            online = online.at(slice(-1))
            loss = rule.loss(online, batch, LossContext(update.agent_steps, number))
            weighted_mean(loss.total, batch.weight).sum().backward()

            with torch.no_grad():
                q = taken(online.q, batch.action)
                statistics = {n: weighted_mean(x, batch.weight) for n, x in loss.statistics.items()}
                statistics["largest_value"] = (q[0].abs() * (batch.weight > 0)).flatten(1).amax(1)
                errors = (q - target).abs().mean(0).cpu().numpy()
            statistics["grad_norm"] = self._optimiser.step(
                weights,
                settings.learning_rate,
                settings.max_grad_norm,
                number,
                rule.own_rates(number),
            )
            self._optimiser.follow(settings.target_rate)
            priorities[self._agents[:, None], sequences] = _priority(errors, windows.usable)
            history.append(statistics)
            had_steps.append(torch.from_numpy(weight.any((1, 2))))
        self._optimiser.publish()
        return mean_statistics(history, had_steps)

    def _unroll(
        self, weights: Weights, windows: Windows, tiles: Tiles
    ) -> tuple[Estimates, Estimates]:
        """Returns the online and the target network's estimates for the steps after the burn-in."""
        inputs, burn_in = self._inputs(windows, tiles), self._rule.replay.burn_in
        state = stored = [torch.from_numpy(leaf).to(self._device) for leaf in windows.state]
        learned = slice(burn_in, None)
        forward, slow_weights = self._network.bind(weights), self._optimiser.target_weights()
        if burn_in:
            with torch.no_grad():
                state = forward(inputs.at(slice(burn_in)), stored).state
        online = self._estimates(weights, forward(inputs.at(learned), state))
        with torch.no_grad():
            outputs = self._network.bind(slow_weights)(inputs, stored)
            return online, self._estimates(slow_weights, outputs).at(learned)

    def _estimates(self, weights: Weights, outputs: Outputs) -> Estimates:
        if not self._rule.has_critics:
            return Estimates(duelling(outputs.value, outputs.logits)[None], outputs.logits)
        features = outputs.features.detach().flatten(1, 2)
        logits = self._linear(features, *(weights[name] for name in ACTOR_WEIGHTS))
        q = twin_values(weights, outputs.features, self._linear)
        return Estimates(
            q, logits.view(outputs.logits.shape), weights["critics.temperature"][..., None]
        )

    def _inputs(self, windows: Windows, tiles: Tiles) -> Inputs:
        observations, tiles = dict(windows.observations), dict(tiles)
        for key, images in tiles.items():
            observations[key] = ids = observations[key].astype(np.int32)
            if len(images) > _FEW_TILES:
                shown = np.bincount(ids.ravel(), minlength=len(images)) > 0
                observations[key] = (shown.cumsum(dtype=np.int32) - 1).take(ids)
                tiles[key] = images[shown]
        return Inputs(
            {key: self._tensor(frames) for key, frames in observations.items()},
            {key: self._tensor(images) for key, images in tiles.items()},
            self._tensor(windows.previous_action).long(),
            self._tensor(windows.first),
        )

    def _transitions(self, windows: Windows, spreads: np.ndarray | None) -> Transitions:
        reward = (
            windows.reward if spreads is None else scaled(windows.reward, spreads[self._agents])
        )
        action, log_prob, rewards, terminal = (
            self._tensor(field)[:, self._rule.replay.burn_in :]
            for field in (windows.action, windows.log_prob, reward, windows.terminal)
        )
        return Transitions(
            action.long(), log_prob, rewards, terminal, self._tensor(windows.goes_on)
        )

    def _tensor(self, array: np.ndarray) -> Tensor:
        dtype = np.float32 if array.dtype == np.float64 else None
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self._device)


def _priority(errors: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Mixes each sequence's largest and mean error into its priority, [agent, sequence].

    The mean alone would hide a rare reward in a long sequence.
    """
    errors = errors * usable
    mean = errors.sum(1) / usable.sum(1).clip(1)
    return _WORST_STEPS_SHARE * errors.max(1) + (1 - _WORST_STEPS_SHARE) * mean
