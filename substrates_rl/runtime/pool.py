"""Runs one object in each of several processes, and calls their methods.

A single worker runs in this process instead, where a debugger can reach it.
"""

import contextlib
import math
import multiprocessing
import os
import pickle
import signal
import socket
import struct
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, Self

import cloudpickle

from substrates_rl.errors import RunError
from substrates_rl.runtime import heartbeat, processes
from substrates_rl.runtime.serve import Message, WorkerContext
from substrates_rl.runtime.threads import one_thread
from substrates_rl.runtime.watchdog import TICK_SECONDS, Watchdog

_HINTS: dict[int, str] = {
    signal.SIGKILL: " The system may have run out of memory; `substrates-rl plan` estimates it.",
    signal.SIGABRT: " Its error output is above, on standard error.",
}


class Pool:
    """A pool of workers, each of which holds the object `build(context)`.

    Workers inherit the descriptors in `shared_files`. With `may_fork`, they are forked from this
    process where that is safe. With an `environment`, even a single worker is a new process, and
    has those additional variables.
    """

    def __init__(
        self,
        workers: int,
        build: Callable[[WorkerContext], Any],
        shared_files: Sequence[int] = (),
        may_fork: bool = False,
        environment: Mapping[str, str] | None = None,
    ) -> None:
        self._processes: dict[Connection, processes.Process] = {}
        self._heartbeats: list[heartbeat.Heartbeat] = []
        self._watchdogs: dict[Connection, Watchdog] = {}
        self._next_tick, self._local = 0.0, None
        patience = heartbeat.hang_seconds()
        if workers == 1 and environment is None:
            with one_thread():
                self._local = build(WorkerContext(0, 1, barrier=lambda: None))
            return
        try:
            recipe = None if may_fork and processes.can_fork() else cloudpickle.dumps(build)
            for index in range(workers):
                ours, theirs = multiprocessing.Pipe()
                self._heartbeats.append(beats := heartbeat.Heartbeat())
                with theirs:
                    self._processes[ours] = process = (
                        processes.spawn(
                            theirs, [*shared_files, beats.descriptor], environment or {}
                        )
                        if recipe
                        else processes.Fork(theirs, build)
                    )
                self._watchdogs[ours] = Watchdog(index, process.pid, beats)
            for index, connection in enumerate(self._processes):
                self._send(connection, (index, workers, self._heartbeats[index].descriptor, recipe))
                _limit_blocking(connection, patience)
            self._gather()
        except BaseException:
            self.close()
            raise

    def call(self, method: str, *args: Any) -> list[Any]:
        """Calls every worker at once, and returns their results in order."""
        if not self._processes:
            with one_thread():
                return [getattr(self._local, method)(*args)]
        for connection in self._processes:
            self._send(connection, (method, args))
        return self._gather()

    def distribute(self, method: str, tasks: Sequence[Any]) -> Iterator[tuple[int, Any]]:
        """Sends each task to the next idle worker, and yields (task index, result) as they end."""
        if not self._processes:
            yield from ((index, self.call(method, task)[0]) for index, task in enumerate(tasks))
            return
        pending = list(enumerate(tasks))[::-1]
        busy: dict[Connection, int] = {}
        while pending or busy:
            for connection in self._processes:
                if pending and connection not in busy:
                    busy[connection], task = pending.pop()
                    self._send(connection, (method, (task,)))
            for connection in self._ready():
                result = self._receive(connection)[1]
                yield busy.pop(connection), result

    def send_signal(self, number: int) -> None:
        """Sends a signal to every worker. It may be called from another thread."""
        for process in list(self._processes.values()):
            process.send_signal(number)

    def close(self) -> None:
        for connection, process in self._processes.items():
            process.send_signal(signal.SIGKILL)  # Workers own nothing that must be flushed.
            process.wait()
            connection.close()
        for beats in self._heartbeats:
            beats.close()
        self._processes, self._heartbeats, self._local = {}, [], None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _gather(self) -> list[Any]:
        results: dict[Connection, Any] = {}
        at_barrier: list[Connection] = []
        while len(results) < len(self._processes):
            for connection in self._ready():
                kind, value = self._receive(connection)
                if kind is Message.BARRIER:
                    at_barrier.append(connection)
                else:
                    results[connection] = value
            if len(at_barrier) + len(results) == len(self._processes):
                while at_barrier:
                    self._send(at_barrier.pop(), None)
        return [results[connection] for connection in self._processes]

    def _ready(self) -> list[Connection]:
        while not (ready := wait(list(self._processes), TICK_SECONDS)) or self._is_tick_due():
            for connection, watch in self._watchdogs.items():
                if watch.has_ended() and not connection.poll():
                    raise self._death(connection)
                watch.tick()
            self._next_tick = time.monotonic() + TICK_SECONDS
        return [connection for connection in self._processes if connection in ready]

    def _is_tick_due(self) -> bool:
        """Returns whether the watchdogs are due. With constant messages, `wait` never times out."""
        return time.monotonic() >= self._next_tick

    def _send(self, connection: Connection, message: Any) -> None:
        with self._worker_errors(connection):
            connection.send(message)

    @contextlib.contextmanager
    def _worker_errors(self, connection: Connection) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise self._watchdogs[connection].error(heartbeat.hang_seconds()) from None
        except (EOFError, OSError):
            raise self._death(connection) from None

    def _receive(self, connection: Connection) -> tuple[Message, Any]:
        with self._worker_errors(connection):
            kind, value = connection.recv()
        if kind is Message.ERROR:
            pickled, text = value
            error = RunError(text.strip().splitlines()[-1])
            with contextlib.suppress(Exception):  # Not every exception survives pickling.
                error = pickle.loads(pickled)
            error.add_note(f"It was raised in a worker:\n{text}")
            raise error
        return kind, value

    def _death(self, connection: Connection) -> RunError:
        status = self._processes[connection].wait()
        worker = list(self._processes).index(connection)
        if status >= 0:
            return RunError(f"worker {worker} exited with status {status}.")
        hint = _HINTS.get(-status, "")
        return RunError(f"worker {worker} was killed by {signal.Signals(-status).name}.{hint}")


def _limit_blocking(connection: Connection, seconds: float) -> None:
    """Sets send and receive timeouts. A long message to or from a stopped worker would hang."""
    with socket.socket(fileno=os.dup(connection.fileno())) as end:
        end.setblocking(True)
        for option in (socket.SO_SNDTIMEO, socket.SO_RCVTIMEO):
            end.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", math.ceil(seconds), 0))
