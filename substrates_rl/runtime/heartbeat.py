"""Distinguishes hung workers from slow ones, by a shared counter that each step increments."""

import contextlib
import faulthandler
import functools
import mmap
import os
import re
import signal
import sys
import time
from collections.abc import Iterator
from typing import Any

from substrates_rl._util import files
from substrates_rl.errors import InputError

VARIABLE = "SUBSTRATES_RL_HANG_SECONDS"
_DEFAULT_SECONDS = 30.0
_BEATS, _PATIENCE = 0, 1  # Patience is the timeout in seconds; 0 means that no beat is expected.
_HEADER_BYTES = 16

_shared_counters: Any = memoryview(bytearray(_HEADER_BYTES)).cast("d")


def hang_seconds() -> float:
    """Returns how many seconds a worker may go without a step. 0 disables the timeout."""
    text = os.environ.get(VARIABLE, "").strip() or str(_DEFAULT_SECONDS)
    if not re.fullmatch(r"\d{1,9}(\.\d*)?", text):
        raise InputError(f"{VARIABLE} must be a number of seconds, or 0 for never, not {text!r}.")
    return float(text)


def beat() -> None:
    _shared_counters[_BEATS] += 1


@contextlib.contextmanager
def expecting_beats(allowance: float = 0) -> Iterator[None]:
    """Enables the hang timeout, extended by `allowance` seconds, for work that calls `beat`.

    Start-up and loading run without it, because shared disks can stall for a long time.
    """
    seconds = hang_seconds()
    with _patience(seconds and seconds + allowance), _pausing_for_compiles():
        yield


def paused() -> contextlib.AbstractContextManager[None]:
    """Suspends the hang timeout, as when waiting for another worker."""
    return _patience(0)


def attach(descriptor: int) -> None:
    """Connects this worker process to the parent's `Heartbeat` with that file descriptor."""
    global _shared_counters
    _shared_counters = memoryview(mmap.mmap(descriptor, _HEADER_BYTES)).cast("d")
    faulthandler.register(signal.SIGUSR2, descriptor, all_threads=False)  # It needs no GIL.


class Heartbeat:
    """The parent's side of a heartbeat: an anonymous file of counters, followed by stack dumps."""

    def __init__(self) -> None:
        self._file = os.fdopen(files.nameless_file(), "r+b", buffering=0)
        self._file.write(bytes(_HEADER_BYTES))
        self.descriptor: int = self._file.fileno()
        self._counters = memoryview(mmap.mmap(self.descriptor, _HEADER_BYTES)).cast("d")

    @property
    def beats(self) -> float:
        return self._counters[_BEATS]

    @property
    def patience(self) -> float:
        return self._counters[_PATIENCE]

    def current_line(self, pid: int) -> str:
        """Describes the worker's innermost Python frame, or returns "" if it does not reply."""
        start = self._file.tell()
        os.kill(pid, signal.SIGUSR2)
        for _ in range(20):
            time.sleep(0.05)
            dump = os.pread(self.descriptor, 4096, start).decode("unicode_escape", "replace")
            if frame := re.search(r'File "(.*)", line (\d+) in (.*)\n', dump):
                return f" in {frame[3]} ({frame[1]}, line {frame[2]})"
        return ""

    def close(self) -> None:
        self._file.close()


@contextlib.contextmanager
def _patience(seconds: float) -> Iterator[None]:
    previous, _shared_counters[_PATIENCE] = _shared_counters[_PATIENCE], seconds
    beat()
    try:
        yield
    finally:
        _shared_counters[_PATIENCE] = previous
        beat()


def _pausing_for_compiles() -> contextlib.AbstractContextManager[Any]:
    """Suspends the hang timeout while numba compiles, which can take longer than any step."""
    if not (events := sys.modules.get("numba.core.event")):
        return contextlib.nullcontext()
    return events.install_listener("numba:compiler_lock", _pauses_class(events.Listener)())


@functools.cache
def _pauses_class(listener: Any) -> Any:
    """Defines the listener lazily: numba is slow to import, and many workers never use it."""

    class Pauses(listener):
        def __init__(self) -> None:
            self._paused: list[float] = []

        def on_start(self, event: Any) -> None:
            self._paused.append(_shared_counters[_PATIENCE])
            _shared_counters[_PATIENCE] = 0

        def on_end(self, event: Any) -> None:
            beat()
            if self._paused:
                _shared_counters[_PATIENCE] = self._paused.pop()

    return Pauses
