"""What ten times the usual environments, and ten times the usual evaluation episodes, cost."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from benchmarks.speed.training import STANDARD_JOB
from substrates_rl.evaluation.evaluate import DEFAULT_EPISODES
from substrates_rl.runs.metrics_log import read_metrics

COMMAND = [sys.executable, "-m", "substrates_rl"]
USUAL_ENVS, STEPS_PER_ENV, UPDATES = 8, 8 * 128, 4


def train(envs: int, scratch: str) -> measure.Sample:
    """Updates a second, after the first."""
    folder = Path(tempfile.mkdtemp(dir=scratch, prefix=f"{envs}-"))
    flags = ["--envs", envs, "--steps", UPDATES * envs * STEPS_PER_ENV, "--out", folder]
    finished = measure.run([*COMMAND, "train", "--config", STANDARD_JOB, *flags])
    first, *_, last = read_metrics(folder)
    return measure.Sample((UPDATES - 1) / (last["seconds"] - first["seconds"]), finished.peak_bytes)


def evaluate(episodes: int, scratch: str) -> measure.Sample:
    """Whole commands a second, with start-up."""
    run = next(Path(scratch).glob(f"{USUAL_ENVS}-*"))
    flags = ["--scenario", "self_play", "--episodes", episodes]
    finished = measure.run([*COMMAND, "evaluate", run, *flags])
    return measure.Sample(1 / finished.seconds, finished.peak_bytes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeats, rows = parser.parse_args().repeats, []
    jobs = {"environments": (train, USUAL_ENVS), "episodes": (evaluate, DEFAULT_EPISODES)}
    with tempfile.TemporaryDirectory() as scratch:
        for name, (job, usual) in jobs.items():
            sizes = {f"{n} {name}": functools.partial(job, n, scratch) for n in (usual, 10 * usual)}
            small, large = measure.alternate(sizes, repeats).values()
            memory = f"{measure.peak_megabytes(small)} to {measure.peak_megabytes(large)}"
            rows.append([f"{usual} to {10 * usual} {name}", measure.ratio(small, large), memory])
    measure.print_table(["From", "Time", "Peak MB"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
