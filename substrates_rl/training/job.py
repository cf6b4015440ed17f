"""A config made concrete. Building a `Job` checks everything, before any work or any file."""

import re
from typing import Any, ClassVar

import torch

from substrates_rl import plugins
from substrates_rl.adapters.adapter import LAYER, Adapter, permitted_keys
from substrates_rl.agents import encoder_choice
from substrates_rl.agents.network import Network
from substrates_rl.agents.rows import Rows, shard_count, sharing_groups
from substrates_rl.audits.known import rescaling_warning
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.rollout.cores import usable_cores
from substrates_rl.training.config import DEFAULT_STEPS, Config


class Job:
    # Whether a config makes a job depends on these alone; `Config` itself checks the others.
    CHECKED_FIELDS: ClassVar = {"substrate", "roles", "device", "observation", "network"}

    def __init__(self, config: Config, substrate: Substrate | None = None) -> None:
        """`substrate` stands in for the one that the config names."""
        self.substrate = substrate = substrate or load_substrate(config.substrate)
        self.roles = substrate.check_roles(config.roles)
        encoder = config.network.encoder and encoder_choice.canonical_name(config.network.encoder)
        observation = config.observation
        if encoder == "layers" and observation.observe is None:
            others = [key for key in permitted_keys(substrate) if key != "RGB"]
            observation = observation.replace(observe=[LAYER, *others])
        self.adapter = Adapter(substrate, observation)
        self.adapter.check_roles(self.roles)
        network = config.network.replace(encoder=encoder_choice.chosen_name(encoder, self.adapter))
        self.network = Network(self.adapter, network)
        self.groups = sharing_groups(network.sharing, self.roles)
        self.user_files = plugins.fingerprints([network.encoder or ""])
        self.config: Config = config.replace(
            substrate=substrate.name,
            roles=self.roles,
            steps=config.steps or (None if config.seconds else DEFAULT_STEPS),
            device=_checked_device(config.device),
            observation=self.adapter.spec,
            network=network,
        )
        length = config.ppo.sequence_length
        sequences = config.rollout.envs * config.rollout.steps // length // config.ppo.minibatches
        on_cpu = self.config.device == "cpu"  # A GPU does best with every agent in one stack.
        self.rows = Rows(
            self.groups, shard_count(len(self.roles), sequences, length) if on_cpu else 1
        )
        self.learners = len(self.rows) if on_cpu else 1  # The most workers that can learn at once.
        wanted = usable_cores() if config.workers == "auto" else config.workers
        self.workers = min(wanted, max(config.rollout.envs, self.learners))

    @property
    def steps_per_update(self) -> int:
        """In agent steps."""
        return len(self.roles) * self.config.rollout.envs * self.config.rollout.steps

    @property
    def may_fork(self) -> bool:
        """CUDA does not survive a fork."""
        return self.config.device == "cpu" and not torch.cuda.is_initialized()

    def warnings(self) -> list[str]:
        return [
            text for text in [rescaling_warning(self.substrate.name, self.adapter.spec)] if text
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return Job, (self.config, self.substrate)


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
