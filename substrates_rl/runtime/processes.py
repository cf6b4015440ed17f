"""The two ways to start a worker process."""

import contextlib
import gc
import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

from substrates_rl.runtime.serve import WATCHDOG, WorkerContext, serve

_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_SECONDS_TO_SETTLE = 0.5


class Process(Protocol):
    pid: int

    def send_signal(self, number: int, /) -> None: ...

    def wait(self) -> int:
        """Returns the exit status, or the negated number of the signal that ended it."""


def spawn(
    connection: Connection, shared_files: Sequence[int], environment: Mapping[str, str]
) -> Process:
    """Starts a fresh interpreter. It does not import the user's script, so no guard is needed."""
    search_path = os.pathsep.join(entry or os.curdir for entry in sys.path)
    command = [sys.executable, "-P", "-m", "substrates_rl.runtime.serve"]
    return subprocess.Popen(
        [*command, str(connection.fileno()), str(os.getpid())],
        stdin=subprocess.DEVNULL,
        stdout=2,  # Standard output may be carrying JSON.
        pass_fds=[connection.fileno(), *shared_files],
        env={**os.environ, **_ENVIRONMENT, **environment, "PYTHONPATH": search_path},
        process_group=0,  # Ctrl-C reaches the parent alone, which then saves.
    )


def can_fork() -> bool:
    """Whether a fork is safe. It would copy the locks of other threads, but not the threads."""
    others = [thread for thread in threading.enumerate() if thread.name != WATCHDOG]
    has_threads = len(others) > 1 or {"jax", "tensorflow"} & set(sys.modules)
    return sys.platform == "linux" and not has_threads and not _torch_uses_a_device()


def _torch_uses_a_device() -> bool:
    """Neither CUDA nor autograd works in a fork once it has started threads for a device.

    On a host with a GPU, the first backward pass starts autograd's, even for tensors on the CPU.
    torch has no call that reports them, so they are found by name.
    """
    if not (torch := sys.modules.get("torch")):
        return False
    names = _other_threads()
    return torch.cuda.is_initialized() or any(name.startswith(b"pt_autograd") for name in names)


def _other_threads() -> list[bytes]:
    """Lists the other threads' names once they all sleep: a new one must run to name itself."""
    deadline = time.monotonic() + _SECONDS_TO_SETTLE
    while True:
        threads = []
        for task in Path("/proc/self/task").iterdir():
            with contextlib.suppress(OSError):  # The thread has ended.
                name, _, rest = (task / "stat").read_bytes().partition(b"(")[2].rpartition(b") ")
                if int(task.name) != threading.get_native_id():
                    threads.append((name, rest[:1]))
        if all(state == b"S" for _, state in threads) or time.monotonic() > deadline:
            return [name for name, _ in threads]
        time.sleep(0.002)


class Fork:
    """A forked worker. It shares the loaded modules with this process, and so starts quickly."""

    def __init__(self, connection: Connection, build: Callable[[WorkerContext], Any]) -> None:
        self._status: int | None = None
        sys.stdout.flush()
        sys.stderr.flush()
        parent = os.getpid()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                os.setpgid(0, 0)
                os.dup2(2, 1)
                gc.freeze()  # A collection would write to every object, and so copy its page.
                if torch := sys.modules.get("torch"):
                    torch.set_num_threads(1)
                serve(connection, parent, build)
            finally:
                os._exit(1)

    def send_signal(self, number: int) -> None:
        if self._status is None:
            os.kill(self.pid, number)

    def wait(self) -> int:
        if self._status is None:
            self._status = os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])
        return self._status
