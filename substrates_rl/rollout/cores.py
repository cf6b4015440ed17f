"""How many cores this process may really use."""

import math
import os
from pathlib import Path


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, min(cores or 1, *cgroup_limits(), cores or 1))


def cgroup_limits(
    mount: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> list[int]:
    """The CPU quotas, in cores, of this process's control group and of those above it."""
    limits = []
    for line in _read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        group = Path(path.lstrip("/"))
        for folder in (mount / controllers / name for name in (group, *group.parents)):
            old_style = (
                f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
            )
            words = (_read(folder / "cpu.max") or old_style).split()
            if len(words) == 2 and words[0].isdigit():
                limits.append(math.ceil(int(words[0]) / int(words[1])))
    return limits


def share(count: int, workers: int, worker: int) -> range:
    """The worker's part of `range(count)`. Parts differ by one at most, and may be empty."""
    size, larger = divmod(count, workers)
    start = worker * size + min(worker, larger)
    return range(start, start + size + (worker < larger))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
