"""Computes a run's sizes: of an update, of its buffers, and of each worker's share."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl.adapters.batch import frame_specs
from substrates_rl.algorithms.optim.stacked import parameter_specs
from substrates_rl.buffers.replay import ReplayShape
from substrates_rl.config.schema import Config
from substrates_rl.config.sections import ReplaySettings
from substrates_rl.errors import InputError
from substrates_rl.networks.network import VECTOR, Network
from substrates_rl.networks.rows import Rows, shard_count, sharing_groups
from substrates_rl.players.seating import Seating
from substrates_rl.rollout.hooks import HookSpec
from substrates_rl.runtime.resources import usable_cores
from substrates_rl.specs import ArraySpec


class RolloutShape(NamedTuple):
    """The arguments of a `RolloutBuffer`."""

    agents: int
    steps: int
    envs: int
    sequence_length: int
    observations: dict[str, ArraySpec]
    state: list[ArraySpec]


@dataclasses.dataclass(frozen=True)
class Dimensions:
    rows: Rows
    workers: int
    learners: int  # The most workers that can learn at once.
    steps_per_update: int  # In agent steps. Co-players' steps do not count.
    gradient_steps_per_update: int
    minibatch: tuple[int, int]  # One agent's minibatch, as (sequences, steps in each).
    rollout: RolloutShape
    replay: ReplayShape | None
    parameters: dict[str, ArraySpec]


def observation_fields(network: Network) -> dict[str, ArraySpec]:
    vector = ArraySpec((network.adapter.vector_size,), np.dtype(np.float32))
    return frame_specs(network.adapter, as_tiles=network.settings.fast_path) | {VECTOR: vector}


def dimensions_of(
    config: Config, seating: Seating, network: Network, hooks: Sequence[HookSpec]
) -> Dimensions:
    """Computes the sizes. It builds nothing, so `plan` can try many.

    Raises:
        InputError: If the replay is too small to hold a sequence.
    """
    agents, envs, steps = seating.agents, config.rollout.envs, config.rollout.steps
    fields, state, on_cpu = (
        observation_fields(network),
        network.state_specs(),
        config.device == "cpu",
    )
    stored = fields | {name: spec for hook in hooks for name, spec in hook.fields.items()}
    if config.uses_ppo:
        length, replay = config.ppo.sequence_length, None
        minibatch = envs * steps // length // config.ppo.minibatches, length
        gradient_steps = config.ppo.epochs * config.ppo.minibatches
        rollout = RolloutShape(agents, steps, envs, length, stored, state)
    else:
        minibatch = config.replay.batch_sequences, config.replay.sequence_length
        gradient_steps = envs * steps // config.replay.learn_every
        # A replay's sequence may start at any step, so the rollout keeps every state.
        rollout = RolloutShape(agents, steps, envs, 1, stored, state)
        ring = _ring_rows(config.replay, agents * envs)
        replay = ReplayShape(agents, ring, envs, minibatch[1], config.replay.burn_in, fields, state)
    # A GPU is fastest with every agent in one stack, and a replay's priorities need one writer.
    shards = shard_count(agents, *minibatch) if on_cpu and not replay else 1
    rows = Rows(sharing_groups(config.network.sharing, seating.agent_roles), shards)
    learners = len(rows) if on_cpu else 1
    wanted = usable_cores() if config.workers == "auto" else config.workers
    return Dimensions(
        rows=rows,
        workers=min(wanted, max(envs, learners)),
        learners=learners,
        steps_per_update=len(seating.agent_seats) * envs * steps,
        gradient_steps_per_update=gradient_steps,
        minibatch=minibatch,
        rollout=rollout,
        replay=replay,
        parameters=parameter_specs(rows, network.layout, has_targets=bool(replay)),
    )


def _ring_rows(replay: ReplaySettings, rings: int) -> int:
    """Returns the capacity of one ring, rounded up to whole sequences."""
    length = replay.sequence_length
    if replay.capacity < (least := rings * (replay.burn_in + 2 * length)):
        raise InputError(
            f"replay.capacity = {replay.capacity:,} cannot hold a burn-in and two sequences "
            f"for each agent in each environment. Take {least:,} or more."
        )
    return -(-replay.capacity // (rings * length)) * length
