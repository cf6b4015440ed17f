"""Detects a worker that has exited or hung, from the parent process."""

import warnings

import psutil

from substrates_rl.errors import RunError
from substrates_rl.runtime import heartbeat

TICK_SECONDS = 0.5
_SHARE_BEFORE_WARNING = 1 / 3


class Watchdog:
    """Monitors one worker's heartbeat.

    It counts ticks and not wall time, so that suspending a whole job is not mistaken for a hang.
    """

    def __init__(self, worker: int, pid: int, beats: heartbeat.Heartbeat) -> None:
        self._worker, self._pid, self._heartbeat = worker, pid, beats
        self._beats, self._silence, self._warned = 0.0, 0.0, False

    def has_ended(self) -> bool:
        """Returns whether the worker has exited. Its children may still hold its pipe open."""
        return self._status() == psutil.STATUS_ZOMBIE

    def tick(self) -> None:
        """Checks for progress. Warns after a third of the timeout without any, and then raises."""
        is_stopped = self._status() == psutil.STATUS_STOPPED
        patience = self._heartbeat.patience or is_stopped * heartbeat.hang_seconds()
        if not patience or self._heartbeat.beats != self._beats:
            self._beats, self._silence, self._warned = self._heartbeat.beats, 0.0, False
            return
        self._silence += TICK_SECONDS
        if self._silence >= patience:
            raise self.error(self._silence)
        if self._silence >= patience * _SHARE_BEFORE_WARNING and not self._warned:
            self._warned = True
            text = f"{self._describe(self._silence)}; it times out after {patience:.0f} s."
            warnings.warn(text, stacklevel=2)

    def error(self, seconds: float) -> RunError:
        return RunError(
            f"{self._describe(seconds)}, and appears to hang. If a step really takes that long, "
            f"or a debugger is attached, set {heartbeat.VARIABLE} to more seconds, or to 0."
        )

    def _describe(self, seconds: float) -> str:
        is_stopped = self._status() == psutil.STATUS_STOPPED
        where = " (a signal stopped it)" if is_stopped else self._heartbeat.current_line(self._pid)
        return f"worker {self._worker} has made no progress for {seconds:.0f} s{where}"

    def _status(self) -> str | None:
        try:
            return psutil.Process(self._pid).status()
        except psutil.Error:
            return None
