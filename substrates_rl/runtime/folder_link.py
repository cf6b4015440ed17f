"""Lends folders to tasks on a Dask cluster, and brings their changes home while they run.

A task asks for its folder as it starts, so one that Dask restarts gets what came home before.
"""

import contextlib
import pickle
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from substrates_rl.errors import RunError, describe_os_error
from substrates_rl.runtime.folder_changes import Changes, FolderWatcher, apply_changes

_POLL_SECONDS = 0.1  # A Dask queue's own timeout would log an error on the scheduler.
_SECONDS_TO_SAVE = 60
_PIECE_BYTES = 1 << 28


class Folder(NamedTuple):
    path: Path
    milestones: str  # A glob. The folder comes home whenever such a file is written.


class Loan(NamedTuple):
    """What a task needs to reach its folder."""

    lender: str
    task: int
    folder: Folder


class _Request(NamedTuple):
    task: int
    attempt: str  # Also the name of the queue for the reply.
    changes: Changes | None  # None asks for the folder.
    is_last: bool


@contextlib.contextmanager
def lending(client: Any, folders: Mapping[int, Folder]) -> Iterator[dict[int, Loan]]:
    """Serves the tasks' folders. On exit, it stops the running tasks and waits for their saves."""
    from distributed import Event, Queue

    if not folders:
        yield {}
        return
    name, closed = secrets.token_hex(8), threading.Event()
    requests = Queue(name, client)
    attempts: dict[int, str] = {}  # Of the running tasks.

    def answer(request: _Request) -> Changes:
        folder = folders[request.task]
        if request.changes is None:
            attempts[request.task] = request.attempt
            return FolderWatcher(*folder).take_changes()
        if attempts.get(request.task) == request.attempt:  # Else Dask has given up on its worker.
            apply_changes(request.changes, folder.path)
            if request.is_last:
                del attempts[request.task]
        return {}

    def serve() -> None:
        while not closed.wait(_POLL_SECONDS):
            with contextlib.suppress(OSError):  # The tasks' futures report a lost scheduler.
                for request in _take_all(requests):
                    try:
                        reply: Changes | RunError = answer(request)
                    except OSError as error:
                        reply = RunError(describe_os_error(error))
                    with contextlib.closing(Queue(request.attempt, client)) as replies:
                        _put(replies, reply)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield {task: Loan(name, task, folder) for task, folder in folders.items()}
    except BaseException:
        if attempts and client.status == "running":
            Event(name, client).set()
            deadline = time.monotonic() + _SECONDS_TO_SAVE
            while attempts and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
        raise
    finally:
        closed.set()
        thread.join(_SECONDS_TO_SAVE)
        if client.status == "running":
            requests.close()


class BorrowedFolder:
    """A worker's copy of a task's folder."""

    def __init__(self, loan: Loan, scratch: Path, is_cancelled: Callable[[], bool]) -> None:
        from distributed import Event, Queue, get_client

        self._loan, self._is_cancelled, client = loan, is_cancelled, get_client()
        self.path = scratch / loan.folder.path.name
        self._watcher = FolderWatcher(self.path, loan.folder.milestones)
        self._stop = Event(loan.lender, client)
        self._requests = Queue(loan.lender, client)
        self._replies = Queue(secrets.token_hex(8), client)

    def is_recalled(self) -> bool:
        return bool(self._stop.is_set())

    def fetch(self) -> None:
        if self.is_recalled():
            raise RunError("it was stopped before it began.")
        apply_changes(self._ask(None), self.path)
        self._watcher.skip_changes()

    def send_progress(self) -> None:
        if self._watcher.has_new_milestone():
            self._ask(self._watcher.take_changes())

    def send_rest(self) -> None:
        self._ask(self._watcher.take_changes(), is_last=True)

    def close(self) -> None:
        self._requests.close()
        self._replies.close()

    def _ask(self, changes: Changes | None, is_last: bool = False) -> Changes:
        """Waits for the reply, so that the scheduler holds one message of a task at most."""
        _put(self._requests, _Request(self._loan.task, self._replies.name, changes, is_last))
        while not (replies := _take_all(self._replies)):
            if self._is_cancelled():
                raise RunError("the command that started it is gone.")
            time.sleep(_POLL_SECONDS)
        if isinstance(replies[0], RunError):
            raise replies[0]
        return replies[0]


def _put(queue: Any, message: object) -> None:
    """Sends it in pieces, since msgpack cannot carry a file of over 2 GB, such as a replay."""
    data = pickle.dumps(message)
    queue.put([data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)])


def _take_all(queue: Any) -> list[Any]:
    return [pickle.loads(b"".join(pieces)) for pieces in queue.get(batch=True)]
