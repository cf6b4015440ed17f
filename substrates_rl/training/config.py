"""Everything that defines a training run, and its TOML form."""

import os
from pathlib import Path
from typing import Any, Literal, Self

import pydantic
import tomli_w

from substrates_rl import plugins
from substrates_rl.adapters.spec import AdapterSpec
from substrates_rl.agents.settings import NetworkSettings, PPOSettings
from substrates_rl.errors import InputError
from substrates_rl.settings import Count, Settings, Whole, setting
from substrates_rl.text_files import read_toml

DEFAULT_STEPS = 1_000_000


class RolloutSettings(Settings):
    table = "rollout"

    envs: Count = setting(8, "environments that run side by side", le=4096)
    steps: Count = setting(128, "steps of each environment between updates", le=100_000)


class Config(Settings):
    """Tables may be given as dicts: `Config(substrate="coins", rollout={"envs": 4})`."""

    substrate: str = setting("prisoners_dilemma_in_the_matrix__arena", "what to train on")
    roles: tuple[str, ...] | None = setting(None, "each player's role; left out, the default ones")
    algorithm: Literal["ppo"] = setting("ppo", "the learning rule")
    seed: Whole = setting(0, "fixes the whole run", ge=0, lt=2**63)
    steps: Count | None = setting(None, "agent steps in all; 1M if seconds is left out too")
    seconds: float | None = setting(None, "seconds of training in all", gt=0)
    workers: Count | Literal["auto"] = setting("auto", "processes; auto is one for each core")
    device: str = setting("cpu", "where networks learn: cpu, cuda or cuda:N")
    checkpoint_seconds: float = setting(60.0, "seconds between checkpoints", ge=0)
    keep_checkpoints: Count = setting(2, "how many of the newest checkpoints to keep")
    out: Path | None = setting(None, "the run's folder; left out, a new one under runs/")

    observation: AdapterSpec = AdapterSpec()
    network: NetworkSettings = NetworkSettings()
    rollout: RolloutSettings = RolloutSettings()
    ppo: PPOSettings = PPOSettings()

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls(**read_config_file(Path(path)))

    def as_dict(self) -> dict[str, Any]:
        """Plain data. The folder is left out, so that a stored config can start a new run."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"out"})

    def as_toml(self) -> str:
        return tomli_w.dumps(self.as_dict())

    @pydantic.model_validator(mode="after")
    def _check_division(self) -> Self:
        steps, length = self.rollout.steps, self.ppo.sequence_length
        if steps % length:
            raise InputError(
                f"ppo.sequence_length = {length} must divide rollout.steps = {steps}; "
                f"the nearest that work: {_nearest_divisors(steps, length)}."
            )
        sequences, minibatches = steps // length * self.rollout.envs, self.ppo.minibatches
        if sequences % minibatches:
            raise InputError(
                f"ppo.minibatches = {minibatches} must divide each agent's {sequences} sequences "
                "(rollout.envs × rollout.steps / ppo.sequence_length); the nearest that work: "
                f"{_nearest_divisors(sequences, minibatches)}."
            )
        return self


def read_config_file(path: Path) -> dict[str, Any]:
    """The file's values. An encoder's file is looked for beside the config first."""
    values = read_toml(path)
    network = values.get("network")
    encoder = network.get("encoder") if isinstance(network, dict) else None
    if isinstance(encoder, str) and plugins.is_reference(encoder):
        beside = str(path.parent / encoder)
        if plugins.split_reference(beside)[0].is_file():
            values["network"]["encoder"] = beside
    return values


def merge(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(base.get(key), dict)
        merged[key] = merge(base[key], value) if both_tables else value
    return merged


def _nearest_divisors(total: int, wanted: int) -> str:
    low = [n for n in range(1, int(total**0.5) + 1) if total % n == 0]
    divisors = sorted({*low, *(total // n for n in low)})
    nearest = [n for n in divisors if n < wanted][-1:] + [n for n in divisors if n > wanted][:1]
    return " or ".join(map(str, nearest))
