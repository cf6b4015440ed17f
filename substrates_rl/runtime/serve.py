"""The worker's side of a `Pool`: builds the worker's object, and serves calls to it."""

import contextlib
import ctypes
import enum
import os
import pickle
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from substrates_rl.runtime import heartbeat

_SET_PARENT_DEATH_SIGNAL = 1  # From linux/prctl.h.
WATCHDOG = "substrates-rl watchdog"  # The name of a thread that holds no lock.


class Message(enum.Enum):
    RESULT = enum.auto()
    BARRIER = enum.auto()
    ERROR = enum.auto()


class WorkerContext(NamedTuple):
    """A worker's index, the size of its pool, and the pool's barrier."""

    worker: int
    workers: int
    barrier: Callable[[], None]  # Waits until every worker has called it too, or has returned.


def serve(
    connection: Connection, parent: int, build: Callable[[WorkerContext], Any] | None = None
) -> None:
    """Serves the parent's calls until one fails. If `build` is None, the first message has it."""

    def barrier() -> None:
        connection.send((Message.BARRIER, None))
        connection.recv()

    # A scheduler or a closed terminal signals every process. The parent saves, and then ends us.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    _leave_with(parent)
    try:
        worker, workers, heartbeat_file, recipe = connection.recv()
        heartbeat.attach(heartbeat_file)
        target = (build or pickle.loads(recipe))(WorkerContext(worker, workers, barrier))
        connection.send((Message.RESULT, None))
        while True:
            method, args = connection.recv()
            connection.send((Message.RESULT, getattr(target, method)(*args)))
    except Exception as error:
        pickled = b""
        with contextlib.suppress(Exception):
            pickled = pickle.dumps(error)
        with contextlib.suppress(OSError):  # The parent may be gone.
            connection.send((Message.ERROR, (pickled, traceback.format_exc())))


def _leave_with(parent: int) -> None:
    """Makes this process exit when its parent does.

    A thread polls the parent. On Linux the parent-death signal also kills a worker that is stuck in
    Lua, where no Python thread runs.
    """
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, int(signal.SIGKILL))
    threading.Thread(None, _watch_parent, WATCHDOG, [parent], daemon=True).start()


def _watch_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    # Imported under its real name, so that the parent can unpickle `Message`.
    from substrates_rl.runtime import serve as module

    module.serve(Connection(int(sys.argv[1])), int(sys.argv[2]))
