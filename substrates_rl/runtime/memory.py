"""Measures a run's memory use."""

import contextlib
import time

import psutil

_SECONDS_BETWEEN_READINGS = 10  # A reading walks page tables, for some milliseconds.


def tree_bytes(process: psutil.Process) -> int:
    """Sums the memory of a process and its descendants.

    It uses PSS where available, so that shared pages count once, and RSS elsewhere.
    """
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                memory = member.memory_full_info()
                total += getattr(memory, "pss", memory.rss)
    return total


class MemoryGauge:
    def __init__(self) -> None:
        self._bytes, self._next_reading = 0, 0.0

    def read(self) -> int:
        if time.monotonic() >= self._next_reading:
            self._bytes = tree_bytes(psutil.Process())
            self._next_reading = time.monotonic() + _SECONDS_BETWEEN_READINGS
        return self._bytes
