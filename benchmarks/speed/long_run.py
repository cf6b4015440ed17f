"""Resuming and reporting on a run with 250,000 lines of metrics, and refusing absurd sizes.

python -m benchmarks.speed.long_run
"""

import json
import sys
import tempfile
from pathlib import Path

from benchmarks import measure

LINES = 250_000
_COMMAND = [sys.executable, "-m", "substrates_rl"]
_TINY = ["--envs", 1, "--rollout-steps", 8, "--sequence-length", 4, "--minibatches", 2]
_ABSURD = [
    "--agents 1024 --mlp 8192",
    "--algorithm dqn --batch-sequences 65536 --replay.sequence-length 10000 --replay-capacity 10M",
]
# Runs the command line, and prints the peak resident size of that one process.
_MEASURED = (
    "import json, resource, sys; from substrates_rl.cli.main import main; status = main();"
    "peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024;"
    "print(); print(json.dumps({'status': status, 'peak': peak}))"
)


def _measured(*arguments: object, status: int = 0) -> tuple[float, float]:
    finished = measure.run([sys.executable, "-c", _MEASURED, *arguments])
    if finished.report["status"] != status:
        raise RuntimeError(finished.output)
    return finished.seconds, finished.report["peak"] / 1e6


def _lengthen(run: Path) -> None:
    """Puts copies of the first line before it, each with the figures of eight episodes."""
    path = run / "metrics.jsonl"
    [line] = map(json.loads, path.read_text().splitlines())
    line |= {"episodes": 8, "equality": 0.5, "events": {f"event_{n}": n / 7 for n in range(6)}}
    with path.open("w") as file:
        for number in range(1, LINES + 1):
            share = number / LINES
            changes = {
                "agent_steps": line["agent_steps"] * share,
                "seconds": line["seconds"] * share,
            }
            changes |= {
                "per_capita_return": share,
                "agent_returns": [share * n / 7 for n in range(8)],
            }
            print(json.dumps(line | changes), file=file)


def main() -> None:
    results: dict[str, list[tuple[float, float]]] = {"resume": [], "report": []}
    with tempfile.TemporaryDirectory() as scratch:
        for run in (Path(scratch, "short"), Path(scratch, "long")):
            measure.run([*_COMMAND, "train", *_TINY, "--workers", 1, "--steps", 1, "--out", run])
            if run.name == "long":
                _lengthen(run)
            results["report"].append(_measured("report", run))
            results["resume"].append(_measured("train", "--resume", "--out", run, "--steps", 65))
    rows = [
        [
            name,
            f"{short[0]:.1f}",
            f"{long[0]:.1f}",
            f"{long[0] / short[0]:.2f}×",
            f"{short[1]:.0f}",
            f"{long[1]:.0f}",
        ]
        for name, (short, long) in results.items()
    ]
    header = [
        "Command",
        "Seconds, 1 line",
        f"Seconds, {LINES:,}",
        "Ratio",
        "MB, 1 line",
        f"MB, {LINES:,}",
    ]
    measure.print_table(header, rows)
    refusals = [
        [f"`{flags}`", f"{_measured('train', *flags.split(), status=2)[0]:.1f}"]
        for flags in _ABSURD
    ]
    measure.print_table(["Refused", "Seconds"], refusals)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
