"""A config made concrete. Building a `Job` checks everything, before any work or any file."""

import re
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch

import encoders
from substrates_rl import plugins
from substrates_rl.adapters import guard
from substrates_rl.adapters.adapter import LAYER, Adapter, permitted_keys
from substrates_rl.adapters.batch import frame_specs
from substrates_rl.agents import encoder_choice
from substrates_rl.agents.algorithms import off_policy_algorithm
from substrates_rl.agents.cores import CORES
from substrates_rl.agents.head_stack import HeadChoice
from substrates_rl.agents.heads import HEADS
from substrates_rl.agents.network import VECTOR, Network
from substrates_rl.agents.optimiser import parameter_specs
from substrates_rl.agents.rows import Rows, shard_count, sharing_groups
from substrates_rl.audits.known import rescaling_warning
from substrates_rl.buffers.replay import ReplayShape, ending_specs
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.level import ArraySpec, Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.rollout.cores import usable_cores
from substrates_rl.rollout.seating import Seating
from substrates_rl.training.co_players import CoPlayers
from substrates_rl.training.config import Config
from substrates_rl.training.rewarder import build_reward
from substrates_rl.training.rewards import REWARDS, EventBonus
from substrates_rl.trust import Trust, checked_trust, fingerprints


class Job:
    # Whether a config makes a job does not depend on these, which `Config` itself checks.
    UNCHECKED_FIELDS: ClassVar = {"seed", "steps", "seconds", "workers", "ppo", "dqn", "sac", "td3"}

    def __init__(
        self, config: Config, substrate: Substrate | None = None, trust: Trust = ()
    ) -> None:
        """`substrate` stands in for the one that the config names. `trust` is for co-players."""
        self.substrate = substrate = substrate or load_substrate(config.substrate)
        self.config, self.adapter = config, adapter = _resolved(config, substrate)
        self.seating = _seating(config)
        self.roles = self.seating.agent_roles
        self.off_policy = off_policy_algorithm(config.as_dict())
        has_critics = bool(self.off_policy and self.off_policy.has_actor)
        self.network = Network(adapter, config.network, self._head_choice(), has_critics)
        self.groups = sharing_groups(config.network.sharing, self.roles)
        self.user_files = fingerprints(config.as_dict())
        self._trust = checked_trust(trust)
        self.co_players = None
        if config.co_players.seats:
            self.co_players = CoPlayers(config.co_players, self.seating, adapter, self._trust)
        self.privileged_in_training = guard.privileged_keys(self._check_plugins())
        if config.evaluate_steps and (unfilled := set(self.seating.roles) - set(self.roles)):
            raise InputError(
                f"evaluate_steps needs self-play, but no agent has the role {min(unfilled)!r}."
            )

        self._share_out()

    def resized(self, config: Config) -> "Job":
        """This job with other `UNCHECKED_FIELDS`, at no cost."""
        job = object.__new__(Job)
        vars(job).update(vars(self), config=config)
        job.off_policy = off_policy_algorithm(config.as_dict())
        job._share_out()
        return job

    @property
    def minibatch(self) -> tuple[int, int]:
        """One agent's, as (sequences, steps in each)."""
        rollout, ppo, replay = self.config.rollout, self.config.ppo, self.config.replay
        if self.off_policy:
            return replay.batch_sequences, replay.sequence_length
        sequences = rollout.envs * rollout.steps // ppo.sequence_length
        return sequences // ppo.minibatches, ppo.sequence_length

    def rollout_shape(self) -> tuple[int, int, int, int, dict[str, ArraySpec], list[ArraySpec]]:
        """The arguments of its `RolloutBuffer`."""
        fields, state = self._observation_specs(), self.network.state_specs()
        sizes = len(self.roles), self.config.rollout.steps, self.config.rollout.envs
        if self.off_policy:  # A replay's sequence may start at any step of a rollout.
            return *sizes, 1, fields | ending_specs(fields), state
        return *sizes, self.minibatch[1], fields | self.network.modules.heads.specs, state

    def replay_shape(self) -> ReplayShape:
        """The capacity is rounded up to whole sequences."""
        replay, agents, envs = self.config.replay, len(self.roles), self.config.rollout.envs
        length, specs = (
            replay.sequence_length,
            (self._observation_specs(), self.network.state_specs()),
        )
        rows = -(-replay.capacity // (agents * envs * length)) * length
        return ReplayShape(agents, rows, envs, length, replay.burn_in, *specs)

    def parameter_specs(self) -> dict[str, ArraySpec]:
        return parameter_specs(self.rows.groups, self.network.layout.size, bool(self.off_policy))

    @property
    def gradient_steps_per_update(self) -> int:
        config = self.config
        if self.off_policy:
            return config.rollout.envs * config.rollout.steps // config.replay.learn_every
        return config.ppo.epochs * config.ppo.minibatches

    @property
    def steps_per_update(self) -> int:
        """In agent steps. Co-players' do not count."""
        return len(self.seating.own_seats) * self.config.rollout.envs * self.config.rollout.steps

    @property
    def may_fork(self) -> bool:
        """CUDA does not survive a fork."""
        return self.config.device == "cpu" and not torch.cuda.is_initialized()

    @property
    def has_bots(self) -> bool:
        return bool(self.co_players and self.co_players.backgrounds.has_bots)

    def level(self) -> Level:
        return (
            self.co_players.level() if self.co_players else self.adapter.level(self.seating.roles)
        )

    def files_read(self) -> list[Path]:
        return self.co_players.backgrounds.files_read() if self.co_players else []

    def warnings(self) -> list[str]:
        texts = [rescaling_warning(self.substrate.name, self.adapter.spec)]
        if self.has_bots:
            texts.append(
                "official bots are among the co-players, so this run's scores are unofficial."
            )
        return [text for text in texts if text]

    def __reduce__(self) -> tuple[Any, ...]:
        objects = plugins.given_objects(self.config.as_dict())
        return _rebuilt, (objects, self.config, self.substrate, self._trust)

    def _share_out(self) -> None:
        config = self.config
        on_cpu = config.device == "cpu"  # A GPU does best with every agent in one stack.
        is_split = on_cpu and not self.off_policy  # A replay's priorities have one writer.
        self.rows = Rows(
            self.groups, shard_count(len(self.roles), *self.minibatch) if is_split else 1
        )
        self.learners = len(self.rows) if on_cpu else 1  # The most workers that can learn at once.
        wanted = usable_cores() if config.workers == "auto" else config.workers
        self.workers = min(wanted, max(config.rollout.envs, self.learners))
        if self.off_policy:
            self._check_capacity()

    def _check_capacity(self) -> None:
        replay, rings = self.config.replay, len(self.roles) * self.config.rollout.envs
        if replay.capacity < (least := rings * (replay.burn_in + 2 * replay.sequence_length)):
            raise InputError(
                f"replay.capacity = {replay.capacity:,} cannot hold a burn-in and two sequences "
                f"for each agent in each environment. Take {least:,} or more."
            )

    def _observation_specs(self) -> dict[str, ArraySpec]:
        fields = frame_specs(self.adapter, as_tiles=self.config.network.fast_path)
        return fields | {VECTOR: ArraySpec((self.adapter.vector_size,), np.dtype(np.float32))}

    def _head_choice(self) -> HeadChoice | None:
        if not self.config.heads:
            return None
        level = self.substrate.level(self.seating.roles)
        level.reset(0)
        shapes = {key: spec.shape for key, spec in level.observation_specs().items()}
        return HeadChoice(
            self.config.heads, self.config.head_options, len(self.seating.roles), shapes
        )

    def _check_plugins(self) -> list[str]:
        """Gives the observations that the reward and the heads read."""
        modules, keys = self.network.modules, []
        modules.heads.try_out({name: weight[None] for name, weight in modules.state_dict().items()})
        if self.config.reward:
            reward = build_reward(self.config, len(self.roles))
            keys = list(plugins.observed_by(reward))
            if isinstance(reward, EventBonus) and (known := self.substrate.event_names()):
                for name in sorted(set(reward.events) - known):
                    raise unknown_name(f"event in {self.substrate.name}:", name, known)
        for key in keys:
            if key not in self.substrate.observation_specs:
                raise unknown_name(
                    f"observation for {self.config.reward}:", key, self.substrate.observation_specs
                )
        return sorted({*keys, *modules.heads.observed()})


def _rebuilt(objects: dict[str, Any], *arguments: Any) -> Job:
    plugins.accept_objects(objects)
    return Job(*arguments)


def _resolved(config: Config, substrate: Substrate) -> tuple[Config, Adapter]:
    """Every name in its one spelling, and nothing left to a default that depends on the rest."""
    name, roles = plugins.canonical_name, substrate.check_roles(config.roles)
    encoder = config.network.encoder and name("encoder", config.network.encoder, encoders.BUILT_IN)
    observation = config.observation
    if encoder == "layers" and observation.observe is None:
        others = [key for key in permitted_keys(substrate) if key != "RGB"]
        observation = observation.replace(observe=[LAYER, *others])
    adapter = Adapter(substrate, observation)
    adapter.check_roles(roles)
    network = config.network.replace(
        encoder=encoder_choice.chosen_name(encoder, adapter),
        core=name("core", config.network.core, CORES),
    )
    policies = [
        plugins.absolute_reference(p) if plugins.is_reference(p) else p
        for p in config.co_players.policies
    ]
    resolved = config.replace(
        substrate=substrate.name,
        roles=roles,
        steps=config.step_budget,
        device=_checked_device(config.device),
        reward=config.reward and name("reward", config.reward, REWARDS),
        heads=[name("head", head, HEADS) for head in config.heads],
        observation=adapter.spec,
        network=network,
        co_players=config.co_players.replace(policies=policies),
    )
    return resolved, adapter


def _seating(config: Config) -> Seating:
    roles, taken = config.roles or (), config.co_players.seats
    own = tuple(seat for seat in range(len(roles)) if seat not in taken)
    if not own or max(taken, default=0) >= len(roles):
        raise InputError(
            f"co_players.seats must list seats from 0 to {len(roles) - 1}, and leave at least one "
            f"free, unlike {list(taken)}."
        )
    if (agents := config.agents or len(own)) < len(own):
        raise InputError(
            f"{agents} agents cannot fill {len(own)} seats. Take {len(own)} or more; for fewer "
            "networks, use --sharing."
        )
    return Seating(roles, own, agents)


def _checked_device(name: str) -> str:
    device = name.strip().lower()
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise InputError(f"device cannot be {name!r}. Choose from cpu, cuda and cuda:N.")
    if device != "cpu" and (torch.device(device).index or 0) >= torch.cuda.device_count():
        raise InputError(
            f"device {name!r} is not there: torch {torch.__version__} sees "
            f"{torch.cuda.device_count()} GPUs. Use --device cpu, or install a CUDA build of torch."
        )
    return device
