"""Gradient steps on windows of a replay, for any off-policy algorithm."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from encoders.kernels.affine import affine, affine_reference
from encoders.stacked import Weights
from substrates_rl.agents import off_policy
from substrates_rl.agents.cores import State
from substrates_rl.agents.critics import duelling, twin_values
from substrates_rl.agents.network import VECTOR, Inputs, Network, Outputs
from substrates_rl.agents.off_policy import ACTOR_WEIGHTS, Estimates, Moment, OffPolicyAlgorithm
from substrates_rl.agents.optimiser import StackedAdam
from substrates_rl.agents.reward_scale import scaled
from substrates_rl.agents.settings import OffPolicySettings, ReplaySettings
from substrates_rl.buffers import samplers
from substrates_rl.buffers.replay import Replay, Windows
from substrates_rl.engine.seeds import derive_seed

_FEW_TILES = 1024  # With more, it pays to hand a batch only the tiles that it shows.
_WORST_STEPS_SHARE = 0.9  # Of a sequence's priority; the rest is its mean error.


class Lesson(NamedTuple):
    """One update's learning."""

    gradient_steps: range  # Counted from 1, over the whole run.
    exploration: float
    spreads: np.ndarray | None  # What each agent's rewards are divided by.


class Batch(NamedTuple):
    fields: dict[str, torch.Tensor]  # [agent, time, sequence, ...], as in `Windows`
    tiles: dict[str, torch.Tensor]
    state: State


class ReplayLearner:
    """Trains the rows of `agents`, each on its own part of the replay."""

    def __init__(
        self,
        algorithm: OffPolicyAlgorithm,
        settings: OffPolicySettings,
        replay_settings: ReplaySettings,
        network: Network,
        optimiser: StackedAdam,
        agents: range,
        seed: int,
        device: str = "cpu",
    ) -> None:
        self._algorithm, self._settings, self._replay = algorithm, settings, replay_settings
        self._network, self._optimiser = network.on(device), optimiser
        self._agents, self._seed, self._device = np.array(agents), seed, device
        self._linear = (
            affine if device == "cpu" and network.settings.fast_path else affine_reference
        )
        self._sampler: samplers.Sampler = samplers.uniform
        if replay_settings.sampler == "prioritised":
            exponents = replay_settings.priority_exponent, replay_settings.importance_exponent
            self._sampler = samplers.Prioritised(*exponents)

    def learn(
        self, replay: Replay, tiles: Mapping[str, np.ndarray], lesson: Lesson
    ) -> dict[str, np.ndarray]:
        """Returns statistics [agent], averaged over the gradient steps."""
        settings, history = self._settings, []
        priorities = replay["priority"].reshape(replay.shape.agents, -1)
        streams = [
            np.random.default_rng(derive_seed(self._seed, "replay", a, lesson.gradient_steps[0]))
            for a in self._agents.tolist()
        ]
        # An agent that has only sat out so far gets sequence 0, whose steps all weigh nothing.
        pools = [np.flatnonzero(replay.learnable(agent)) for agent in self._agents]
        pools = [pool if len(pool) else np.zeros(1, int) for pool in pools]
        for number in lesson.gradient_steps:
            drawn = [
                self._sampler(priorities[agent, pool], self._replay.batch_sequences, stream)
                for agent, pool, stream in zip(self._agents, pools, streams, strict=True)
            ]
            sequences = np.stack([pool[own] for pool, (own, _) in zip(pools, drawn, strict=True)])
            windows = replay.windows(self._agents, sequences)
            weight = windows.usable * np.stack([own for _, own in drawn])[:, None]
            weight /= weight.mean((1, 2), keepdims=True).clip(1e-8)
            shape = (*weight.shape[1:], self._network.actions)
            noise = np.stack([stream.gumbel(size=shape) for stream in streams])
            moment = Moment(lesson.exploration, self._tensor(weight), self._tensor(noise))

            weights = self._optimiser.weights()
            batch = self._batch(windows, tiles, lesson.spreads)
            loss, errors, statistics = self._loss(weights, batch, moment)
            loss.sum().backward()
            own_rates = self._algorithm.own_rates(number)
            statistics["grad_norm"] = self._optimiser.step(
                weights, settings.learning_rate, settings.max_grad_norm, number, own_rates
            )
            self._optimiser.follow(settings.target_rate)
            priorities[self._agents[:, None], sequences] = _priority(
                errors.cpu().numpy(), windows.usable
            )
            history.append(statistics)
        return self._optimiser.publish(history)

    def _loss(
        self, weights: Weights, batch: Batch, moment: Moment
    ) -> tuple[torch.Tensor, torch.Tensor, dict[str, torch.Tensor]]:
        burn_in, state = self._replay.burn_in, batch.state
        learned = slice(burn_in, None)
        forward, slow_weights = self._network.bind(weights), self._optimiser.target_weights()
        if burn_in:
            with torch.no_grad():
                state = forward(self._inputs(batch, slice(burn_in)), state).state
        online = self._estimates(weights, forward(self._inputs(batch, learned), state))
        steps = {name: field[:, learned] for name, field in batch.fields.items()}
        with torch.no_grad():
            outputs = self._network.bind(slow_weights)(
                self._inputs(batch, slice(None)), batch.state
            )
            slow = self._estimates(slow_weights, outputs).at(learned)
            bootstrap = self._algorithm.bootstrap(online, slow)
            steps["goes_on"] = batch.fields["goes_on"]
            target = off_policy.targets(bootstrap, steps, self._settings.gamma, self._replay)
        return off_policy.off_policy_loss(
            self._algorithm, online.at(slice(-1)), steps["action"][:, :-1], target, moment
        )

    def _estimates(self, weights: Weights, outputs: Outputs) -> Estimates:
        if not self._algorithm.has_actor:
            return Estimates(duelling(outputs.value, outputs.logits)[None], outputs.logits)
        features = outputs.features.detach().flatten(1, 2)
        logits = self._linear(features, *(weights[name] for name in ACTOR_WEIGHTS))
        q = twin_values(weights, outputs.features, self._linear)
        return Estimates(
            q, logits.view(outputs.logits.shape), weights["critics.temperature"][..., None]
        )

    def _batch(
        self, windows: Windows, tiles: Mapping[str, np.ndarray], spreads: np.ndarray | None
    ) -> Batch:
        fields, tiles = windows.fields | {"goes_on": windows.goes_on}, dict(tiles)
        if spreads is not None:
            fields["reward"] = scaled(fields["reward"], spreads[self._agents])
        for key, own in tiles.items():
            fields[key] = ids = fields[key].astype(np.int32)
            if len(own) > _FEW_TILES:
                shown = np.bincount(ids.ravel(), minlength=len(own)) > 0
                fields[key], tiles[key] = (shown.cumsum(dtype=np.int32) - 1).take(ids), own[shown]
        fields |= {name: fields[name].astype(np.int64) for name in ("action", "previous_action")}
        return Batch(
            {name: self._tensor(field) for name, field in fields.items()},
            {key: self._tensor(own) for key, own in tiles.items()},
            [torch.from_numpy(leaf).to(self._device) for leaf in windows.state],
        )

    def _inputs(self, batch: Batch, times: slice) -> Inputs:
        names = (*self._network.views, VECTOR, "previous_action", "first")
        seen = {name: batch.fields[name][:, times] for name in names}
        previous_action, first = seen.pop("previous_action"), seen.pop("first")
        return Inputs(seen, batch.tiles, previous_action, first)

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        dtype = np.float32 if array.dtype == np.float64 else None
        return torch.from_numpy(np.require(array, dtype, ["C", "W"])).to(self._device)


def _priority(errors: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """[agent, sequence]. The mean alone would hide a rare reward in a long sequence."""
    errors = errors * usable
    mean = errors.sum(1) / usable.sum(1).clip(1)
    return _WORST_STEPS_SHARE * errors.max(1) + (1 - _WORST_STEPS_SHARE) * mean
