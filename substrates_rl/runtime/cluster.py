"""Runs tasks on a Dask cluster that need not share a file system with this process."""

import contextlib
import signal
import sys
import tempfile
from collections.abc import Callable, Generator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle

from substrates_rl._util import files
from substrates_rl._util.addresses import cause_of, withheld_logs, without_secrets
from substrates_rl.errors import InputError, RunError
from substrates_rl.runtime.folder_link import BorrowedFolder, Folder, Loan, lending
from substrates_rl.runtime.isolation import Isolated

CORES, GPUS = "cores", "GPU"  # The names of the workers' resources.
_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.5


class Task(NamedTuple):
    call: Callable[..., Any]
    cores: int = 1
    gpus: int = 0
    folder: Folder | None = None  # If given, `call` takes the path of a copy, to work in.


class Cluster:
    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise InputError(
                '--scheduler needs Dask; install it with pip install ".[dask]".'
            ) from None
        try:
            with withheld_logs():
                self._client = distributed.Client(
                    address, timeout=_CONNECT_SECONDS, set_as_default=False
                )
            return
        except (OSError, ValueError) as error:
            cause = cause_of(error)
        raise InputError(
            f"no Dask scheduler answers at {without_secrets(address)} ({cause}). Start one with "
            "`dask scheduler`, and give the address that it prints, such as tcp://HOST:8786."
        )

    def run(
        self, tasks: Sequence[Task], user_files: Sequence[Path]
    ) -> Generator[tuple[int, Any], None, None]:
        """Yields (task index, its result or its exception) once for each task, as they end.

        If a worker dies, Dask runs its tasks again on another. Closing the generator sends
        SIGTERM to the tasks that have a folder, and waits for what they save.
        """
        from distributed import as_completed

        resources = self._resources(tasks)
        contents: Any = self._client.submit(
            dict, [(path, path.read_bytes()) for path in user_files]
        )
        folders = {index: task.folder for index, task in enumerate(tasks) if task.folder}
        with lending(self._client, folders) as loans:
            waiting = {}
            for index, (task, needs) in enumerate(zip(tasks, resources, strict=True)):
                arguments = cloudpickle.dumps(task.call), contents, loans.get(index)
                future = self._client.submit(
                    _run_on_worker, *arguments, pure=False, resources=needs
                )
                waiting[future] = index
            for future in as_completed(list(waiting), loop=self._client.loop):
                try:
                    result = future.result()
                except futures.CancelledError:
                    break
                except Exception as error:
                    result = error
                yield waiting.pop(future), result
                future.release()
        if waiting:
            raise RunError("the Dask scheduler is gone; run this again.")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._client.close()

    def _resources(self, tasks: Sequence[Task]) -> list[dict[str, int]]:
        """Returns each task's resources. Raises for one that Dask could never schedule."""
        # Without n_workers, many releases of Dask list only five.
        while not (workers := self._client.scheduler_info(n_workers=-1)["workers"]):
            print("Waiting for a Dask worker...", file=sys.stderr)
            self._client.wait_for_workers(1)
        offers = [worker["resources"] for worker in workers.values()]
        counts_cores = any(CORES in offer for offer in offers)  # If not, a thread is a core.
        resources = []
        for task in tasks:
            needs = {CORES: task.cores} if counts_cores or task.cores > 1 else {}
            needs |= {GPUS: task.gpus} if task.gpus else {}
            if not any(all(offer.get(k, 0) >= n for k, n in needs.items()) for offer in offers):
                flag = " ".join(f"{name}={count}" for name, count in needs.items())
                raise InputError(
                    f'no Dask worker has what a task needs; start them with --resources "{flag}".'
                )
            resources.append(needs)
        return resources


def _run_on_worker(call: bytes, user_files: Mapping[Path, bytes], loan: Loan | None) -> Any:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()

    def is_cancelled() -> bool:
        return getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled"

    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=worker.local_directory))
        mirror, folder = Path(scratch, "shipped"), None
        for path, data in user_files.items():
            files.mirrored(path, mirror).parent.mkdir(parents=True, exist_ok=True)
            files.mirrored(path, mirror).write_bytes(data)
        if loan:
            folder = BorrowedFolder(loan, Path(scratch, "borrowed"), is_cancelled)
            stack.callback(folder.close)
            folder.fetch()
            stack.callback(folder.send_rest)
        process = stack.enter_context(
            Isolated({files.MIRROR_VARIABLE: str(mirror), "TMPDIR": scratch})
        )
        thread = stack.enter_context(futures.ThreadPoolExecutor(1))
        stack.callback(process.send_signal, signal.SIGKILL)
        result = thread.submit(process, call, *([folder.path] if folder else []))
        is_stopping = False
        # Dask cannot stop a running task, so poll for its cancellation.
        while futures.wait([result], timeout=_POLL_SECONDS).not_done:
            if is_cancelled():
                raise RunError("it was cancelled.")
            if folder and not is_stopping:
                if is_stopping := folder.is_recalled():
                    process.send_signal(signal.SIGTERM)
                else:
                    folder.send_progress()
        return result.result()
