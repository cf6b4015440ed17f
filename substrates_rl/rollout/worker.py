"""The other end of a `Pool`."""

import contextlib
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

WATCHDOG = "substrates-rl watchdog"  # The name of a thread that holds no lock.


class Message(enum.Enum):
    RESULT = enum.auto()
    BARRIER = enum.auto()
    ERROR = enum.auto()


class Place(NamedTuple):
    """Where a worker stands in its pool."""

    worker: int
    workers: int
    barrier: Callable[[], None]  # Waits until every worker has called it too, or has returned.


def serve(connection: Connection, build: Callable[[Place], Any] | None = None) -> None:
    """Without `build`, it comes pickled in the first message."""

    def barrier() -> None:
        connection.send((Message.BARRIER, None))
        connection.recv()

    # A scheduler signals every process of a job. The parent saves, and then ends the workers.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(None, _leave_with_parent, WATCHDOG, [os.getppid()], daemon=True).start()
    try:
        worker, workers, recipe = connection.recv()
        target = (build or pickle.loads(recipe))(Place(worker, workers, barrier))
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


def _leave_with_parent(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    from substrates_rl.rollout import worker  # Under its real name, so that `Message` unpickles.

    worker.serve(Connection(int(sys.argv[1])))
