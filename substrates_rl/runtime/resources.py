"""Finds the cores and memory available to this process, within its cgroup limits."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_MOUNT, _MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, *cgroup_limits(), cores or 1))


def usable_memory() -> int:
    """Returns the available memory in bytes, including what this process already holds."""
    free = psutil.virtual_memory().available + psutil.Process().memory_info().rss
    return min([free, *memory_limits()])


def cgroup_limits(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> list[int]:
    """Returns the CPU quotas, in cores, of this process's control group and its ancestors."""
    limits = []
    for folder in _groups("cpu", mount, membership):
        old_style = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
        words = (_read(folder / "cpu.max") or old_style).split()
        if len(words) == 2 and words[0].isdigit():
            limits.append(math.ceil(int(words[0]) / int(words[1])))
    return limits


def memory_limits(mount: Path = _MOUNT, membership: Path = _MEMBERSHIP) -> list[int]:
    """Returns the cgroup memory limits in bytes, as a scheduler or a container sets them."""
    texts = (
        _read(folder / name).strip()
        for folder in _groups("memory", mount, membership)
        for name in ("memory.max", "memory.limit_in_bytes")
    )
    return [int(text) for text in texts if text.isdigit()]


def share(count: int, workers: int, worker: int) -> range:
    """Returns the worker's part of `range(count)`. Sizes differ by at most one, and may be 0."""
    size, larger = divmod(count, workers)
    start = worker * size + min(worker, larger)
    return range(start, start + size + (worker < larger))


def _groups(controller: str, mount: Path, membership: Path) -> Iterator[Path]:
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            yield from (mount / controllers / name for name in (group, *group.parents))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
