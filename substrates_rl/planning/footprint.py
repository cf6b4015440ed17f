"""Estimates a job's memory apart from its buffers, by measuring small samples of its parts."""

import dataclasses
import gc

import numpy as np
import psutil
import torch

from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.networks.network import CONDITIONING, VECTOR, Inputs, Network
from substrates_rl.planning.resolve import ResolvedConfig
from substrates_rl.runtime import allocator, processes

MB = 10**6
_TRIAL_LEVELS, _TRIAL_STEPS, _TRIAL_BATCH = 3, 32, 4
# These are fitted to whole runs; `python -m benchmarks.speed.plan` shows how well.
_LEVEL_GROWTH = 1.0  # Of a level in play, over one that has just been built.
_GRADIENT_FACTOR = 2.0  # Of a backward pass, over the tensors that the forward pass saves.
_FORKED_WORKER, _SPAWNED_WORKER, _KERNELS = 40 * MB, 280 * MB, 60 * MB


@dataclasses.dataclass(frozen=True)
class Footprint:
    """Memory use in bytes. The defaults are loose upper bounds for the built-in parts."""

    program: int = 2000 * MB
    level: int = 300 * MB
    learned_step: int = 10 * MB

    @classmethod
    def measured(cls, resolved: ResolvedConfig) -> "Footprint":
        program = _resident()
        adapter, match = resolved.network.adapter, resolved.environments.match
        sizes = [adapter.engine_sprite_size]
        batch = match.start([0], sizes).batch
        before = _resident()
        others = [match.start([seed], sizes) for seed in range(_TRIAL_LEVELS)]
        each = max(0, _resident() - before) // len(others)

        seats = np.array(resolved.seating.agent_seats[:1])
        seen = ObservationBatch(adapter, (1, 1), resolved.config.network.fast_path)
        seen.follow(batch, np.zeros(1, int), seats[None])
        seen.read()
        saved = _saved_bytes(resolved.network, seen, 2 * _TRIAL_BATCH) - _saved_bytes(
            resolved.network, seen, _TRIAL_BATCH
        )
        step = _GRADIENT_FACTOR * saved / (_TRIAL_BATCH * _TRIAL_STEPS)
        return cls(program, int(_LEVEL_GROWTH * each), int(step))

    def parts(self, resolved: ResolvedConfig) -> dict[str, int]:
        """Returns bytes by part. "learning" is on the job's device, and the rest on the CPU."""
        sequences, length = resolved.dimensions.minibatch
        is_forked = resolved.may_fork and processes.can_fork()
        worker = _FORKED_WORKER if is_forked else _SPAWNED_WORKER
        gradients = 2 * len(resolved.dimensions.rows) * resolved.network.layout.size * 4
        return {
            "program": self.program
            + _KERNELS
            + worker * resolved.dimensions.workers * (resolved.dimensions.workers > 1),
            "environments": self.level * resolved.config.rollout.envs,
            "learning": self.learned_step * resolved.seating.agents * sequences * length
            + gradients,
        }


def _resident() -> int:
    gc.collect()
    allocator.release_freed_memory()
    return psutil.Process().memory_info().rss


def _saved_bytes(network: Network, seen: ObservationBatch, batch: int) -> int:
    """Measures the bytes that autograd saves in one agent's forward pass of `batch` sequences."""
    steps = 1, _TRIAL_STEPS, batch
    arrays = {**seen.frames, VECTOR: seen.vector}
    observations = {
        key: torch.from_numpy(np.broadcast_to(x[0, 0], steps + x.shape[2:]).copy())
        for key, x in arrays.items()
    }
    observations |= {key: observations[key].int() for key in seen.dictionaries}
    if network.conditioning:
        observations[CONDITIONING] = torch.zeros(*steps, network.conditioning.size)
    tiles = {key: torch.from_numpy(tile) for key, tile in seen.tiles().items()}
    first = torch.zeros(steps, dtype=torch.bool)
    weights = network.layout.views(network.layout.flatten(network.modules.state_dict())[None])
    sizes = {}

    def count(tensor: torch.Tensor) -> torch.Tensor:
        sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(count, lambda x: x):
        forward = network.bind({name: w.clone().requires_grad_() for name, w in weights.items()})
        forward(Inputs(observations, tiles, first.long(), first), network.initial_state(1, batch))
    return sum(sizes.values())
