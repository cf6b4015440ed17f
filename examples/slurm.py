"""Runs a sweep on SLURM: python examples/slurm.py SWEEP.toml JOBS [gpu]

A trial that outlasts its job starts again in another, so WALLTIME must exceed the longest trial.
"""

import contextlib
import shlex
import sys
import threading
from collections.abc import Iterator

from dask_jobqueue import SLURMCluster

import substrates_rl as srl

CORES = 16
WALLTIME = "04:00:00"


def make_cluster(gpu: bool = False, **options: object) -> SLURMCluster:
    """Each job is one Dask worker, which runs a trial on each of its cores, or one on its GPU."""
    resources = f"cores={CORES} GPU=1" if gpu else f"cores={CORES}"
    return SLURMCluster(
        cores=CORES,
        processes=1,
        memory=f"{CORES}GB",
        walltime=WALLTIME,
        job_extra_directives=["--gres=gpu:1"] if gpu else [],
        # dask-jobqueue joins these into a shell command without quoting them.
        worker_extra_args=["--resources", shlex.quote(resources)],
        **options,
    )


@contextlib.contextmanager
def keep_jobs(cluster: SLURMCluster, jobs: int, every_seconds: float = 30) -> Iterator[None]:
    """Submits the jobs, and replaces those that end. One call of `scale` would not replace them."""
    done = threading.Event()

    def top_up() -> None:
        while not done.wait(every_seconds):
            cluster.scale(jobs=jobs)

    cluster.scale(jobs=jobs)
    thread = threading.Thread(target=top_up)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


if __name__ == "__main__":
    # Add queue=, account= and interface= as your site asks.
    with make_cluster(gpu="gpu" in sys.argv[3:]) as cluster, keep_jobs(cluster, int(sys.argv[2])):
        result = srl.sweep(sys.argv[1], scheduler=cluster.scheduler_address, progress=True)
    print(srl.report(result))
