"""Runs tasks on a Dask cluster that need not share a file system with this process."""

import signal
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures
from pathlib import Path
from typing import Any, NamedTuple, Self

import cloudpickle

from substrates_rl._util import files
from substrates_rl._util.addresses import cause_of, withheld_logs, without_secrets
from substrates_rl.errors import InputError, RunError
from substrates_rl.runtime.isolation import Isolated

CORES, GPUS = "cores", "GPU"  # The names of the workers' resources.
_CONNECT_SECONDS = 10


class Task(NamedTuple):
    call: Callable[[], Any]
    cores: int = 1
    gpus: int = 0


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

    def run(self, tasks: Sequence[Task], user_files: Sequence[Path]) -> Iterator[tuple[int, Any]]:
        """Yields (task index, its result or its exception) once for each task, as they end.

        If a worker dies, Dask runs its tasks again on another.
        """
        from distributed import as_completed

        resources = self._resources(tasks)
        contents: Any = self._client.submit(
            dict, [(path, path.read_bytes()) for path in user_files]
        )
        waiting = {
            self._client.submit(
                _run_on_worker, cloudpickle.dumps(task.call), contents, pure=False, resources=needs
            ): index
            for index, (task, needs) in enumerate(zip(tasks, resources, strict=True))
        }
        for future in as_completed(list(waiting), loop=self._client.loop):
            try:
                result = future.result()
            except futures.CancelledError as error:
                raise RunError(f"the Dask scheduler is gone ({error}); run this again.") from error
            except Exception as error:
                result = error
            yield waiting.pop(future), result
            future.release()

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


def _run_on_worker(call: bytes, user_files: Mapping[Path, bytes]) -> Any:
    from distributed import get_worker

    worker = get_worker()
    key = worker.get_current_task()
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as scratch:
        mirror = Path(scratch, "shipped")
        for path, data in user_files.items():
            files.mirrored(path, mirror).parent.mkdir(parents=True, exist_ok=True)
            files.mirrored(path, mirror).write_bytes(data)
        environment = {files.MIRROR_VARIABLE: str(mirror), "TMPDIR": scratch}
        with Isolated(environment) as process, futures.ThreadPoolExecutor(1) as thread:
            result = thread.submit(process, call)
            # Dask cannot stop a running task, so poll for its cancellation.
            while futures.wait([result], timeout=1).not_done:
                if getattr(worker.state.tasks.get(key), "state", "cancelled") == "cancelled":
                    process.send_signal(signal.SIGKILL)
            return result.result()
