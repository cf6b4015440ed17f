"""`plan`: the arithmetic of a job, and the memory that it needs, before any work."""

import dataclasses
import math
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from substrates_rl.agents.checkpoint import load_checkpoint
from substrates_rl.buffers.rollout import rollout_specs
from substrates_rl.buffers.shared import array_bytes
from substrates_rl.errors import InputError
from substrates_rl.nesting import flattened, merge, nested
from substrates_rl.rollout.cores import usable_memory
from substrates_rl.rollout.threads import one_thread
from substrates_rl.terminal import as_size
from substrates_rl.training.config import Config
from substrates_rl.training.footprint import Footprint
from substrates_rl.training.job import Job
from substrates_rl.training.resume import resumed_job
from substrates_rl.training.starting_point import starting_point
from substrates_rl.trust import Trust

CPU = "cpu"
# What a job that is too large can give up.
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
    """The buffers' bytes are exact, and the rest of the memory is estimated."""

    config: Config  # Fully resolved.
    agents: int
    networks: int
    workers: int
    parameters: int  # Of one network.
    agent_steps_per_env_step: int
    agent_steps_per_update: int
    updates: int | None  # None if only seconds bound the run.
    sequences_per_minibatch: int  # Of each agent.
    sequence_length: int
    gradient_steps_per_update: int
    buffers: list[Buffer]
    estimates: dict[str, int]
    total_bytes: dict[str, int]  # By device.
    usable_bytes: dict[str, int]
    misfit: str | None  # Why `train` would refuse it.

    def as_dict(self) -> dict[str, Any]:
        buffers = [buffer._asdict() for buffer in self.buffers]
        return {**vars(self), "config": self.config.as_dict(), "buffers": buffers}


def plan(config: Config, *, resume: bool = False, trust: Trust = ()) -> Plan:
    """What `train` would do with these arguments, and in how much memory. It writes nothing."""
    if resume and config.out is None:
        raise InputError("--resume needs --out to name a run's folder.")
    if resume and config.out:
        job = resumed_job(load_checkpoint(config.out.expanduser()), config, trust)
    else:
        starting_point(job := Job(config, trust=trust))
    for text in job.warnings():
        warnings.warn(text, stacklevel=2)
    return plan_of(job)


@one_thread()
def plan_of(job: Job) -> Plan:
    config, footprint = job.config, Footprint.measured(job)
    usable = _usable(job)
    return Plan(
        config=config,
        agents=len(job.roles),
        networks=len(job.groups),
        workers=job.workers,
        parameters=job.network.layout.parameters,
        agent_steps_per_env_step=len(job.seating.own_seats),
        agent_steps_per_update=job.steps_per_update,
        updates=config.steps and math.ceil(config.steps / job.steps_per_update),
        sequences_per_minibatch=job.minibatch[0],
        sequence_length=job.minibatch[1],
        gradient_steps_per_update=job.gradient_steps_per_update,
        buffers=_buffers(job),
        estimates=footprint.parts(job),
        total_bytes=_totals(job, footprint),
        usable_bytes=usable,
        misfit=_misfit(job, footprint, usable),
    )


def refuse_misfit(job: Job) -> None:
    """Most jobs fit even by a rough bound, and are spared the trials."""
    if not _fits(job, Footprint(), _usable(job)) and (misfit := plan_of(job).misfit):
        raise InputError(misfit)


def _buffers(job: Job) -> list[Buffer]:
    rollout = {f"rollout.{name}": s for name, s in rollout_specs(*job.rollout_shape()).items()}
    replay = job.replay_shape().specs() if job.off_policy else {}
    specs = rollout | {f"replay.{name}": s for name, s in replay.items()} | job.parameter_specs()
    buffers = [
        Buffer(name, s.shape, s.dtype.name, array_bytes(s), CPU) for name, s in specs.items()
    ]
    if (device := job.config.device) != CPU:
        copied = {*job.parameter_specs(), *(() if replay else rollout)} - {"gradients"}
        buffers += [own._replace(device=device) for own in buffers if own.name in copied]
    return buffers


def _totals(job: Job, footprint: Footprint) -> dict[str, int]:
    totals = dict.fromkeys([CPU, job.config.device], 0)
    for buffer in _buffers(job):
        totals[buffer.device] += buffer.bytes
    for name, size in footprint.parts(job).items():
        totals[job.config.device if name == "learning" else CPU] += size
    return totals


def _usable(job: Job) -> dict[str, int]:
    usable = {CPU: usable_memory()}
    if (device := job.config.device) != CPU:
        usable[device] = torch.cuda.get_device_properties(device).total_memory
    return usable


def _fits(job: Job, footprint: Footprint, usable: dict[str, int]) -> bool:
    return all(size <= usable[device] for device, size in _totals(job, footprint).items())


def _misfit(job: Job, footprint: Footprint, usable: dict[str, int]) -> str | None:
    totals = _totals(job, footprint)
    device = max(totals, key=lambda name: totals[name] / usable[name])
    if totals[device] <= usable[device]:
        return None
    given = flattened(job.config.as_dict()) | {"workers": job.workers}
    nearest = {
        key: _largest(job, key, given[key], lambda own: _fits(own, footprint, usable))
        for key in _SIZES
        if key in given
    }
    offers = " or ".join(f"{key} = {value}" for key, value in nearest.items() if value)
    return (
        f"this job needs about {as_size(totals[device])} of memory on the {device}, and "
        f"{as_size(usable[device])} can be used. "
        + (f"The nearest that fits: {offers}." if offers else f"Lower {' and '.join(_SIZES[:2])}.")
        + " `substrates-rl plan` shows where it goes."
    )


def _largest(job: Job, key: str, given: int, fits: Callable[[Job], bool]) -> int | None:
    """The largest value of `key` below `given` that divides as it must, and fits."""

    def valid_up_to(limit: int) -> tuple[int, Job] | None:
        for value in range(limit, max(0, limit - _NEIGHBOURS), -1):
            try:
                return value, job.resized(
                    Config(**merge(job.config.as_dict(), nested({key: value})))
                )
            except InputError:
                continue
        return None

    low, high, best = 1, given - 1, None
    while low <= high:
        middle = (low + high) // 2
        if (found := valid_up_to(middle)) and not fits(found[1]):
            high = found[0] - 1
        else:
            low, best = middle + 1, found[0] if found else best
    return best
