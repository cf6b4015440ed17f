"""The standard job on this product, its plain baseline and its peers, in turns."""

import argparse
import functools
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.peers.venvs import peer_command
from benchmarks.speed.limit import measure_limit
from substrates_rl.config.schema import Config
from substrates_rl.planning.resolve import resolve
from substrates_rl.runs.metrics_log import read_metrics
from substrates_rl.training.metrics import STAGES

STANDARD_JOB = Path(__file__).with_name("standard_job.toml")
COMMAND = (sys.executable, "-m", "substrates_rl")
_STAGES = (*STAGES, "waiting")


def train(flags: Sequence[object], seconds: float, cores: int | None = None) -> Sample:
    """Agent steps a second, end to end, after the first update."""
    with tempfile.TemporaryDirectory() as out:
        started = time.time()
        command = [*COMMAND, "train", *flags, "--seconds", seconds, "--out", out]
        finished = measure.run(command, cores=cores)
        first, *rest = read_metrics(Path(out))
        start_up = Path(out, "config.toml").stat().st_mtime - started  # The last step before work.
    if not rest:
        raise SystemExit("only one update was done; raise --seconds")
    steps, elapsed = (rest[-1][key] - first[key] for key in ("agent_steps", "seconds"))
    shares = {
        stage: sum(line[f"{stage}_seconds"] for line in rest) / elapsed
        for stage in (*_STAGES, "serial")
    }
    return Sample(steps / elapsed, finished.peak_bytes, {**shares, "start_up": start_up})


def standard(*flags: str, cores: int | None = None) -> Callable[[float], Sample]:
    return functools.partial(train, ["--config", STANDARD_JOB, *flags], cores=cores)


def peer(name: str, *options: object) -> Callable[[float], Sample]:
    def run(seconds: float) -> Sample:
        finished = measure.run(peer_command(name, f"train_{name}", seconds, *options))
        return Sample(finished.report["speed"], finished.peak_bytes)

    return run


CONTENDERS = {
    "standard": standard(),
    "sample-factory": peer("sample_factory", 8, "async"),
    "sample-factory-serial": peer("sample_factory", 8, "serial"),
    "conv3x3": standard("--encoder", "conv3x3", "--sprite-size", "1"),
    "user-encoder": standard("--encoder", "benchmarks/speed/user_encoder.py:PaperConvolutions"),
    "plain": standard("--no-fast-path"),
    "plain-conv3x3": standard("--no-fast-path", "--encoder", "conv3x3", "--sprite-size", "1"),
    "one-core": standard(cores=1),
    "shared": standard("--sharing", "all"),
    "sample-factory-shared": peer("sample_factory", 1, "async"),
    "sb3-shared": peer("sb3"),
}
COMPARISONS = (
    ("standard", "sample-factory"),
    ("standard", "sample-factory-serial"),
    ("shared", "sample-factory-shared"),
    ("shared", "sb3-shared"),
    ("user-encoder", "sample-factory"),
    ("user-encoder", "sample-factory-serial"),
    ("standard", "plain"),
    ("standard", "one-core"),
    ("conv3x3", "standard"),
    ("plain-conv3x3", "plain"),
)


def print_results(samples: dict[str, list[Sample]]) -> None:
    rows = [
        [
            name,
            f"{measure.median_speed(rounds):,.0f}",
            measure.peak_megabytes(rounds),
            " / ".join(f"{100 * _median(rounds, s):.0f}" for s in _STAGES if rounds[0].details),
        ]
        for name, rounds in samples.items()
    ]
    measure.print_table(["", "Agent steps a second", "Peak MB", f"% {' / '.join(_STAGES)}"], rows)
    pairs = [pair for pair in COMPARISONS if set(pair) <= set(samples)]
    ratios = [[a, b, measure.ratio(samples[a], samples[b])] for a, b in pairs]
    measure.print_table(["This", "Against", "Ratio (range)"], ratios)


def print_limits(samples: Sequence[Sample]) -> None:
    limit = measure_limit(resolve(Config.load(STANDARD_JOB)))
    help_seconds = min(measure.run([*COMMAND, "train", "--help"]).seconds for _ in range(3))
    print(
        f"\nLimit: {limit.speed:,.0f} agent steps a second, from {1e6 * limit.engine_seconds:.0f} "
        f"µs of engine and {limit.operations / 1e6:.2f} MFLOP a step at "
        f"{limit.operations_per_second / 1e9:.0f} GFLOP/s a core.\n"
        f"The standard job reaches {measure.median_speed(samples) / limit.speed:.0%} of it. "
        f"The main process works alone for {_median(samples, 'serial'):.1%} of the time.\n"
        f"The first update starts after {_median(samples, 'start_up'):.1f} s, and `train --help` "
        f"takes {help_seconds:.2f} s."
    )


def _median(samples: Sequence[Sample], detail: str) -> float:
    return statistics.median(sample.details[detail] for sample in samples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=10, help="of training, for each sample")
    parser.add_argument("--repeats", type=int, default=3)
    usual = [name for name in CONTENDERS if not name.endswith("serial")]  # That mode is slower.
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, default=usual)
    arguments = parser.parse_args()
    names = dict.fromkeys(["standard", *arguments.only])
    contenders = {name: functools.partial(CONTENDERS[name], arguments.seconds) for name in names}
    samples = measure.alternate(contenders, arguments.repeats)
    print_results(samples)
    print_limits(samples["standard"])
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
