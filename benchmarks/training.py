"""The standard job on the fast path, beside its plain baseline and other ways to run it."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

from benchmarks import measure
from benchmarks.measure import Sample
from substrates_rl.training.log import read_metrics
from substrates_rl.training.metrics import STAGES

STANDARD_JOB = Path(__file__).with_name("standard_job.toml")
STANDARD = "standard job"
VARIANTS = {
    STANDARD: [],
    "plain baseline": ["--no-fast-path"],
    "one worker": ["--workers", "1"],
    "one shared network": ["--sharing", "all"],
    "conv3x3 at sprite size 1": ["--encoder", "conv3x3", "--sprite-size", "1"],
}
_STAGES = (*STAGES, "waiting")


def train(flags: list[str], seconds: float) -> Sample:
    """Agent steps a second, end to end, after the first update."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "substrates_rl", "train", "--config", STANDARD_JOB]
        finished = measure.run([*command, *flags, "--seconds", seconds, "--out", out])
        first, *rest = read_metrics(Path(out))
    if not rest:
        raise SystemExit("only one update was done; raise --seconds")
    steps, elapsed = (rest[-1][key] - first[key] for key in ("agent_steps", "seconds"))
    shares = {stage: sum(line[f"{stage}_seconds"] for line in rest) / elapsed for stage in _STAGES}
    return Sample(steps / elapsed, finished.peak_bytes, shares)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=25, help="of training, for each sample")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()
    names = dict.fromkeys([STANDARD, *arguments.only])
    contenders = {n: functools.partial(train, VARIANTS[n], arguments.seconds) for n in names}
    samples = measure.alternate(contenders, arguments.repeats)
    rows = [
        [
            name,
            f"{measure.median_speed(own):,.0f}",
            measure.ratio(samples[STANDARD], own) if name != STANDARD else "",
            measure.peak_megabytes(own),
            " / ".join(f"{100 * own[-1].details[stage]:.0f}" for stage in _STAGES),
        ]
        for name, own in samples.items()
    ]
    header = [
        "",
        "Agent steps a second",
        "Standard job's lead",
        "Peak MB",
        f"% {' / '.join(_STAGES)}",
    ]
    measure.print_table(header, rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
