"""Runs a sweep on SLURM: python examples/slurm.py SWEEP.toml JOBS"""

import sys

from dask_jobqueue import SLURMCluster

import substrates_rl as srl

CORES = 16


def make_cluster(**options: object) -> SLURMCluster:
    """Each job is one Dask worker, which runs a trial on each of its cores."""
    return SLURMCluster(
        cores=CORES,
        processes=1,
        memory=f"{CORES}GB",
        walltime="04:00:00",
        # For a GPU, add GPU=1 here, and job_extra_directives=["--gres=gpu:1"].
        worker_extra_args=["--resources", f"cores={CORES}"],
        **options,
    )


if __name__ == "__main__":
    # Add queue=, account= and interface= as your site asks.
    with make_cluster() as cluster:
        cluster.scale(jobs=int(sys.argv[2]))
        result = srl.sweep(sys.argv[1], scheduler=cluster.scheduler_address, progress=True)
    print(srl.report(result))
