"""Runs contenders in turns, and reports ratios: machines drift too much for bare speeds."""

import contextlib
import dataclasses
import json
import os
import platform
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil

from substrates_rl.runtime.memory import tree_bytes
from substrates_rl.runtime.resources import usable_cores

REPOSITORY = Path(__file__).parent.parent
RESULTS_FOLDER = REPOSITORY / "benchmarks/results"
_SECONDS_BETWEEN_SAMPLES = 1.0  # Reading PSS walks page tables, so it is done sparingly.


@dataclasses.dataclass(frozen=True)
class Finished:
    seconds: float
    peak_bytes: int  # Of the whole process tree, as PSS.
    output: str

    @property
    def report(self) -> dict[str, Any]:
        """The JSON object on the last line that holds one."""
        return json.loads([line for line in self.output.splitlines() if line.startswith("{")][-1])


@dataclasses.dataclass(frozen=True)
class Sample:
    speed: float
    peak_bytes: int
    details: Mapping[str, float] = dataclasses.field(default_factory=dict)


def run(*commands: Sequence[object], cores: int | None = None) -> Finished:
    """Runs the commands side by side, on all cores or on the first `cores`."""
    with tempfile.TemporaryFile("a+") as output, contextlib.ExitStack() as stack:
        start, peak = time.perf_counter(), 0
        variables = dict(os.environ)
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # Every side gets warm caches.
        processes = []
        for command in commands:
            words = list(map(str, command))
            process = psutil.Popen(
                words, stdout=output, stderr=output, env=variables, cwd=REPOSITORY
            )
            stack.callback(_kill_tree, process)
            processes.append(process)
            if cores:
                process.cpu_affinity(process.cpu_affinity()[:cores])
        while running := [process for process in processes if process.poll() is None]:
            peak = max(peak, sum(map(tree_bytes, running)))
            with contextlib.suppress(subprocess.TimeoutExpired, psutil.TimeoutExpired):
                running[0].wait(_SECONDS_BETWEEN_SAMPLES)
        seconds = time.perf_counter() - start
        output.seek(0)
        text = output.read()
    if any(process.returncode for process in processes):
        raise RuntimeError(f"{commands[0]} failed:\n{text[-3000:]}")
    return Finished(seconds, peak, text)


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def alternate(
    contenders: Mapping[str, Callable[[], Sample]], repeats: int
) -> dict[str, list[Sample]]:
    samples: dict[str, list[Sample]] = {name: [] for name in contenders}
    for repeat in range(repeats):
        for name, contender in contenders.items():
            samples[name].append(sample := contender())
            print(f"  round {repeat + 1}, {name}: {sample.speed:,.2f}", flush=True)
    return samples


def ratio(ours: Sequence[Sample], theirs: Sequence[Sample]) -> str:
    """The median and the range of the ratios within each round."""
    ratios = [a.speed / b.speed for a, b in zip(ours, theirs, strict=True)]
    return f"{statistics.median(ratios):.2f}× ({min(ratios):.2f} to {max(ratios):.2f})"


def median_speed(samples: Sequence[Sample]) -> float:
    return statistics.median(sample.speed for sample in samples)


def peak_megabytes(samples: Sequence[Sample]) -> str:
    return f"{max(sample.peak_bytes for sample in samples) / 1e6:,.0f}"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """As Markdown, ready for the docs."""
    lines = (header, ["---"] * len(header), *rows)
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n{table(header, rows)}")


def hardware() -> str:
    import torch

    cpu = Path("/proc/cpuinfo")
    lines = cpu.read_text().splitlines() if cpu.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{usable_cores()} cores of {names[0] if names else platform.machine()} "
        f"({torch.backends.cpu.get_cpu_capability()}), torch {torch.__version__}"
    )


def _family(process: psutil.Process) -> list[psutil.Process]:
    try:
        return [process, *process.children(recursive=True)]
    except psutil.Error:
        return []


def _kill_tree(process: psutil.Process) -> None:
    for member in _family(process):
        with contextlib.suppress(psutil.Error):
            member.kill()
