"""Runs trials on this machine or on a cluster. Both yield (assignment, its error or None)."""

import contextlib
import functools
import signal
import threading
from collections.abc import Generator, Sequence
from concurrent import futures
from pathlib import Path

from substrates_rl import tracking
from substrates_rl.errors import RunError
from substrates_rl.runs import naming
from substrates_rl.runtime.cluster import Cluster, Task
from substrates_rl.runtime.folder_link import Folder
from substrates_rl.runtime.isolation import Isolated
from substrates_rl.runtime.resources import usable_cores
from substrates_rl.sweeps.trial import Assignment, work, work_elsewhere

Outcomes = Generator[tuple[Assignment, BaseException | None], None, None]
_SECONDS_TO_SAVE = 30


def cores_for(assignment: Assignment, trials: int) -> int:
    """Returns a trial's cores. One each is most efficient, so `auto` shares only spare cores."""
    wanted, cores = assignment.trial.config.workers, usable_cores()
    return max(1, cores // trials) if wanted == "auto" else wanted


def run_here(assignments: Sequence[Assignment], home: Path, running: set[str]) -> Outcomes:
    """Runs trials in local processes, and keeps the names of the active ones in `running`."""
    waiting, free = list(assignments)[::-1], usable_cores()
    cores = {a.trial.number: cores_for(a, len(assignments)) for a in assignments}
    jobs: dict[futures.Future[None], Assignment] = {}
    runner = _Runner(home)
    with futures.ThreadPoolExecutor(free) as threads:
        try:
            while waiting or jobs:
                while waiting and (cores[waiting[-1].trial.number] <= free or not jobs):
                    assignment = waiting.pop()
                    free -= cores[assignment.trial.number]
                    running.add(assignment.trial.name)
                    job = threads.submit(runner.run, assignment, cores[assignment.trial.number])
                    jobs[job] = assignment
                for job in futures.wait(jobs, return_when=futures.FIRST_COMPLETED).done:
                    assignment = jobs.pop(job)
                    free += cores[assignment.trial.number]
                    running.discard(assignment.trial.name)
                    yield assignment, job.exception()
        finally:
            try:
                runner.stop(signal.SIGTERM)
                futures.wait(jobs, _SECONDS_TO_SAVE)
            finally:
                runner.stop(signal.SIGKILL)


class _Runner:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._processes: set[Isolated] = set()
        self._stopped = threading.Event()

    def run(self, assignment: Assignment, workers: int) -> None:
        with Isolated() as process:
            self._processes.add(process)
            try:
                folder = self._home / assignment.trial.name
                if self._stopped.is_set() or not process(work, assignment, folder, workers):
                    raise RunError("it was stopped by a signal.")
            finally:
                self._processes.discard(process)

    def stop(self, number: int) -> None:
        self._stopped.set()
        for process in list(self._processes):
            process.send_signal(number)


def run_on_cluster(
    assignments: Sequence[Assignment], home: Path, user_files: Sequence[Path], scheduler: str
) -> Outcomes:
    """Runs trials on Dask. A trial's folder comes home with each checkpoint, and at its end."""
    tasks = []
    for assignment in assignments:
        config, folder = assignment.trial.config, home / assignment.trial.name
        cores = 1 if config.workers == "auto" else config.workers
        if config.wandb:
            tracking.run_id(folder)  # Only here can a copy be told from its original.
        call = functools.partial(work_elsewhere, assignment, cores, tracking.settings_to_pass_on())
        gpus = int(config.device.lower() != "cpu")
        tasks.append(Task(call, cores, gpus, Folder(folder, f"{naming.FOLDER}/step-*.pt")))
    with Cluster(scheduler) as cluster, contextlib.closing(cluster.run(tasks, user_files)) as ended:
        for index, error in ended:
            yield assignments[index], error
