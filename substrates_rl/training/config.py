"""Everything that defines a training run, and its TOML form."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import pydantic
import tomli_w

from substrates_rl import plugins
from substrates_rl.adapters.spec import AdapterSpec
from substrates_rl.agents.settings import NetworkSettings, PPOSettings
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.settings import (
    Count,
    Options,
    Plugin,
    Plugins,
    Settings,
    SubstrateName,
    Whole,
    Workers,
    setting,
)
from substrates_rl.text_files import read_toml, with_files_beside

DEFAULT_STEPS = 1_000_000
# At the top of a run's config.toml.
PRIVILEGED_MARK = "# PRIVILEGED: this run's scores are not official.\n"
BOTS_MARK = "# TRAINED BESIDE OFFICIAL BOTS: this run's scores are not official.\n"


def _as_text(path: Any) -> Any:
    return os.fspath(path) if isinstance(path, os.PathLike) else path


class RolloutSettings(Settings):
    table = "rollout"

    envs: Count = setting(8, "environments that run side by side", le=4096)
    steps: Count = setting(128, "steps of each environment between updates", le=100_000)


class CoPlayerSettings(Settings):
    table = "co_players"

    seats: tuple[pydantic.NonNegativeInt, ...] = setting((), "seats, from 0, that do not learn")
    policies: Plugins = setting(
        ("random",), "what they draw from: random, noop, run:FOLDER, a bot, or FILE.py:factory"
    )
    bots: str | None = setting(None, "the official bots' folder, if not the fetched ones")

    @pydantic.model_validator(mode="after")
    def _check_use(self) -> Self:
        if not self.seats and self.policies != ("random",):
            raise InputError("co_players.policies needs co_players.seats, such as [6, 7].")
        return self


class Config(Settings):
    """Tables may be given as dicts: `Config(substrate="coins", rollout={"envs": 4})`."""

    substrate: SubstrateName = setting(
        "prisoners_dilemma_in_the_matrix__arena", "what to train on: a name, or FILE.py"
    )
    roles: tuple[str, ...] | None = setting(None, "each player's role; left out, the default ones")
    algorithm: Literal["ppo"] = setting("ppo", "the learning rule")
    seed: Whole = setting(0, "fixes the whole run", ge=0, lt=2**63)
    steps: Count | None = setting(
        None, "agent steps in all; 1M if seconds is left out too", le=10**11
    )
    seconds: float | None = setting(None, "seconds of training in all", gt=0)
    workers: Workers = setting("auto", "processes; auto is one for each core")
    device: str = setting("cpu", "where networks learn: cpu, cuda or cuda:N")
    checkpoint_seconds: float = setting(60.0, "seconds between checkpoints", ge=0)
    keep_checkpoints: Count = setting(2, "how many of the newest checkpoints to keep")
    snapshot_steps: Count | None = setting(None, "agent steps between checkpoints that are kept")
    evaluate_steps: Count | None = setting(None, "agent steps between self-play evaluations")
    evaluate_episodes: Count = setting(4, "in each of those", le=10_000)
    init_from: Annotated[str, pydantic.BeforeValidator(_as_text)] | None = setting(
        None, "a run, or RUN@STEP, whose weights to start from"
    )
    agents: Count | None = setting(
        None, "the population's size; left out, one for each seat", le=1024
    )
    reward: Plugin | None = setting(
        None, "prosocial, inequity_aversion or FILE.py:Class; left out, the substrate's own"
    )
    reward_options: Options = setting({}, "keyword arguments for the reward")
    heads: Plugins = setting((), "mappo or FILE.py:Class: more losses, learned rewards, a critic")
    head_options: dict[str, Options] = setting({}, "keyword arguments, under each head's name")
    count_events: bool = setting(True, "count the substrate's events in the metrics")
    out: Path | None = setting(None, "the run's folder; left out, a new one under runs/")

    observation: AdapterSpec = AdapterSpec()
    network: NetworkSettings = NetworkSettings()
    rollout: RolloutSettings = RolloutSettings()
    ppo: PPOSettings = PPOSettings()
    co_players: CoPlayerSettings = CoPlayerSettings()

    if TYPE_CHECKING:  # The fields' types are those after reading: "2M" and dicts are taken too.

        def __init__(self, **values: Any) -> None: ...

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        return cls(**read_config_file(Path(path)))

    def as_dict(self) -> dict[str, Any]:
        """Plain data. The folder is left out, so that a stored config can start a new run."""
        return self.model_dump(mode="json", exclude_none=True, exclude={"out"})

    def as_toml(self) -> str:
        return tomli_w.dumps(self.as_dict())

    @property
    def step_budget(self) -> int | None:
        return self.steps or (None if self.seconds else DEFAULT_STEPS)

    def share_done(self, line: Mapping[str, Any]) -> float:
        """Of the budget, by a line of metrics. A run is finished at 1 or more."""
        limits = {"agent_steps": self.step_budget, "seconds": self.seconds}
        return max(line[key] / limit for key, limit in limits.items() if limit)

    @pydantic.model_validator(mode="after")
    def _check_options(self) -> Self:
        if self.reward_options and not self.reward:
            raise InputError("reward_options needs a reward, such as --reward prosocial.")
        heads = [plugins.short_name(name) if ":" in name else name.lower() for name in self.heads]
        for name in set(self.head_options) - set(heads):
            raise unknown_name("head in head_options:", name, heads, "Name it in `heads` too.")
        return self

    @pydantic.model_validator(mode="after")
    def _check_division(self) -> Self:
        steps, length = self.rollout.steps, self.ppo.sequence_length
        if steps % length:
            raise InputError(
                f"ppo.sequence_length = {length} must divide rollout.steps = {steps}; "
                f"the nearest that work: {_nearest_divisors(steps, length)}, or rollout.steps = "
                f"{_nearest_multiples(length, steps)}."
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
    values = read_toml(path)
    if "sweep" in values:
        raise InputError(f"{path} has a [sweep] table; run it with `substrates-rl sweep`.")
    return with_files_beside(values, path.parent)


def flattened(values: dict[str, Any]) -> dict[str, Any]:
    """{"ppo": {"epochs": 2}} -> {"ppo.epochs": 2}"""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        inner = flattened(value) if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}" if name else key: item for name, item in inner.items()}
    return flat


def nested(flat: dict[str, Any]) -> dict[str, Any]:
    """The inverse of `flattened`."""
    values: dict[str, Any] = {}
    for path, value in flat.items():
        for key in reversed(path.split(".")):
            value = {key: value}
        values = merge(values, value)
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


def _nearest_multiples(unit: int, wanted: int) -> str:
    below = wanted // unit * unit
    return " or ".join(str(n) for n in (below, below + unit) if n)
