"""How much memory a run takes."""

import contextlib
import time

import psutil

_SECONDS_BETWEEN_READINGS = 10  # A reading walks page tables, for some milliseconds.


def tree_bytes(process: psutil.Process) -> int:
    """PSS where the system has it, so that pages which the processes share count once."""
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
