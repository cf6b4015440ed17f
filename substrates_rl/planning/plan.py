"""`plan`: computes a run's sizes and the memory that it needs, without training."""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch

from substrates_rl._util.nesting import flattened, merge, nested
from substrates_rl._util.seeding import seeded
from substrates_rl._util.terminal import as_size
from substrates_rl.buffers.rollout import rollout_specs
from substrates_rl.config.schema import Config, as_config
from substrates_rl.errors import InputError
from substrates_rl.planning.admission import admit
from substrates_rl.planning.dimensions import dimensions_of
from substrates_rl.planning.footprint import Footprint
from substrates_rl.planning.resolve import ResolvedConfig, resolve
from substrates_rl.planning.resume import changes_in, checkpoint_to_resume, resolve_resumed
from substrates_rl.plugins.trust import Trust
from substrates_rl.runtime.resources import usable_memory
from substrates_rl.runtime.threads import one_thread
from substrates_rl.specs import array_bytes

CPU = "cpu"
# The settings to suggest lowering when a job does not fit.
_SIZES = ("rollout.envs", "rollout.steps", "workers", "replay.capacity", "replay.batch_sequences")
_NEIGHBOURS = 4096  # How far below a size to look for one that divides.


class Buffer(NamedTuple):
    name: str
    shape: tuple[int, ...]
    dtype: str
    bytes: int
    device: str


@dataclasses.dataclass(frozen=True)
class Plan:
    """The result of `plan`: a run's sizes and memory.

    Attributes:
        config: The fully resolved config.
        agents: The population's size.
        networks: The number of distinct networks.
        workers: The number of worker processes.
        parameters: The number of parameters in one network.
        agent_steps_per_env_step: The number of seats that learn.
        agent_steps_per_update: The agent steps that one update collects.
        updates: The number of updates, or None if only seconds bound the run.
        sequences_per_minibatch: The sequences in one agent's minibatch.
        sequence_length: The steps in one sequence.
        gradient_steps_per_update: Each network's gradient steps in one update.
        buffers: Each buffer's `name`, `shape`, `dtype`, exact `bytes` and `device`.
        estimates: Estimated bytes for "program", "environments" and "learning".
        total_bytes: The sum of the buffers and the estimates, by device.
        usable_bytes: The memory that the run may use, by device.
        misfit: The message with which `train` would refuse the job, or None if it fits.
    """

    config: Config
    agents: int
    networks: int
    workers: int
    parameters: int
    agent_steps_per_env_step: int
    agent_steps_per_update: int
    updates: int | None
    sequences_per_minibatch: int
    sequence_length: int
    gradient_steps_per_update: int
    buffers: list[Buffer]
    estimates: dict[str, int]
    total_bytes: dict[str, int]
    usable_bytes: dict[str, int]
    misfit: str | None

    def as_dict(self) -> dict[str, Any]:
        """Returns the plan as plain data, as printed by `plan --json`."""
        buffers = [buffer._asdict() for buffer in self.buffers]
        return {**vars(self), "config": self.config.as_dict(), "buffers": buffers}


def plan(config: Config | Mapping[str, Any], *, resume: bool = False, trust: Trust = ()) -> Plan:
    """Computes the sizes and the memory that `train` would use. It writes nothing.

    Args:
        config: As for `train`. With `resume`, its `out` names the run.
        resume: As for `train`.
        trust: The user's files that a stored run may import.

    Returns:
        The sizes of an update and of every buffer, and the estimated memory.

    Raises:
        InputError: If the config cannot be trained, for any reason but its memory.
    """
    checkpoint, changes = None, changes_in(config)
    if resume:
        if not changes.get("out"):
            raise InputError("--resume needs --out to name a run's folder.")
        folder = Path(changes["out"]).expanduser()
        checkpoint = checkpoint_to_resume(folder, changes)
    if checkpoint:
        resolved = resolve_resumed(folder, checkpoint, config, trust)
    else:
        resolved = resolve(as_config(config), trust=trust)
        admit(resolved)
    for text in resolved.warnings():
        warnings.warn(text, stacklevel=2)
    return plan_of(resolved)


@one_thread()
@seeded(0)
def plan_of(resolved: ResolvedConfig) -> Plan:
    config, footprint = resolved.config, Footprint.measured(resolved)
    usable = _usable(resolved)
    return Plan(
        config=config,
        agents=resolved.seating.agents,
        networks=len(resolved.dimensions.rows.agent_groups),
        workers=resolved.dimensions.workers,
        parameters=resolved.network.layout.parameters,
        agent_steps_per_env_step=len(resolved.seating.agent_seats),
        agent_steps_per_update=resolved.dimensions.steps_per_update,
        updates=config.steps and math.ceil(config.steps / resolved.dimensions.steps_per_update),
        sequences_per_minibatch=resolved.dimensions.minibatch[0],
        sequence_length=resolved.dimensions.minibatch[1],
        gradient_steps_per_update=resolved.dimensions.gradient_steps_per_update,
        buffers=_buffers(resolved),
        estimates=footprint.parts(resolved),
        total_bytes=_totals(resolved, footprint),
        usable_bytes=usable,
        misfit=_misfit(resolved, footprint, usable),
    )


def check_memory(resolved: ResolvedConfig) -> None:
    """Raises if the job does not fit in memory. It measures only if a loose bound fails."""
    if not _fits(resolved, Footprint(), _usable(resolved)) and (misfit := plan_of(resolved).misfit):
        raise InputError(misfit)


def _buffers(resolved: ResolvedConfig) -> list[Buffer]:
    rollout = {
        f"rollout.{name}": s for name, s in rollout_specs(*resolved.dimensions.rollout).items()
    }
    replay = resolved.dimensions.replay.specs() if resolved.dimensions.replay else {}
    specs = (
        rollout
        | {f"replay.{name}": s for name, s in replay.items()}
        | resolved.dimensions.parameters
        | {f"league.{n}": s for n, s in (resolved.league.arrays if resolved.league else {}).items()}
    )
    buffers = [
        Buffer(name, s.shape, s.dtype.name, array_bytes(s), CPU) for name, s in specs.items()
    ]
    if (device := resolved.config.device) != CPU:
        copied = {*resolved.dimensions.parameters, *(() if replay else rollout)} - {
            "gradients",
            "steps",
        }
        buffers += [x._replace(device=device) for x in buffers if x.name in copied]
    return buffers


def _totals(resolved: ResolvedConfig, footprint: Footprint) -> dict[str, int]:
    totals = dict.fromkeys([CPU, resolved.config.device], 0)
    for buffer in _buffers(resolved):
        totals[buffer.device] += buffer.bytes
    for name, size in footprint.parts(resolved).items():
        totals[resolved.config.device if name == "learning" else CPU] += size
    return totals


def _usable(resolved: ResolvedConfig) -> dict[str, int]:
    usable = {CPU: usable_memory()}
    if (device := resolved.config.device) != CPU:
        usable[device] = torch.cuda.get_device_properties(device).total_memory
    return usable


def _fits(resolved: ResolvedConfig, footprint: Footprint, usable: dict[str, int]) -> bool:
    return all(size <= usable[device] for device, size in _totals(resolved, footprint).items())


def _misfit(resolved: ResolvedConfig, footprint: Footprint, usable: dict[str, int]) -> str | None:
    totals = _totals(resolved, footprint)
    device = max(totals, key=lambda name: totals[name] / usable[name])
    if totals[device] <= usable[device]:
        return None
    given = flattened(resolved.config.as_dict()) | {"workers": resolved.dimensions.workers}
    nearest = {
        key: _largest(resolved, key, given[key], lambda smaller: _fits(smaller, footprint, usable))
        for key in _SIZES
        if key in given
    }
    offers = " or ".join(f"{key} = {value}" for key, value in nearest.items() if value)
    return (
        f"this job needs about {as_size(totals[device])} of memory on the {device}, and "
        f"{as_size(usable[device])} can be used. "
        + (f"The nearest that fits: {offers}." if offers else f"Lower {' and '.join(_SIZES[:2])}.")
        + " `substrates-rl plan` shows the breakdown."
    )


def _largest(
    resolved: ResolvedConfig, key: str, given: int, fits: Callable[[ResolvedConfig], bool]
) -> int | None:
    """Finds the largest value of `key` below `given` that divides evenly and fits in memory."""

    def valid_up_to(limit: int) -> tuple[int, ResolvedConfig] | None:
        values = range(limit, max(0, limit - _NEIGHBOURS), -1)
        if value := next((size for size in values if _divides(resolved.config, key, size)), None):
            with contextlib.suppress(InputError):
                config = Config(**merge(resolved.config.as_dict(), nested({key: value})))
                dimensions = dimensions_of(
                    config, resolved.seating, resolved.network, resolved.hooks
                )
                return value, dataclasses.replace(resolved, config=config, dimensions=dimensions)
        return None

    low, high, best = 1, given - 1, None
    while low <= high:
        middle = (low + high) // 2
        if (found := valid_up_to(middle)) and not fits(found[1]):
            high = found[0] - 1
        else:
            low, best = middle + 1, found[0] if found else best
    return best


def _divides(config: Config, key: str, value: int) -> bool:
    """Whether an update still splits into gradient steps. Building a `Config` would be slow."""
    envs = value if key == "rollout.envs" else config.rollout.envs
    steps = value if key == "rollout.steps" else config.rollout.steps
    if not config.uses_ppo:
        return envs * steps % config.replay.learn_every == 0
    sequences, rest = divmod(steps, config.ppo.sequence_length)
    return rest == 0 and sequences * envs % config.ppo.minibatches == 0
