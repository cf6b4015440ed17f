"""How near `plan`'s total comes to the peak memory of the run that it describes."""

import argparse
import json
import sys
import tempfile

from benchmarks import measure

ARENA = "prisoners_dilemma_in_the_matrix__arena"
JOBS = [
    ARENA,
    f"{ARENA} --workers 1",
    f"{ARENA} --no-fast-path",
    f"{ARENA} --sprite-size 2 --rescale area --envs 64",
    "territory__open --sharing all",
    "clean_up --envs 24 --rollout-steps 64",
    "coins --encoder examples/my_encoder.py:TwoStrides",
    "collaborative_cooking__cramped --sprite-size 1",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS, help="each one's arguments, quoted")
    parser.add_argument("--seconds", default="20", help="of training for each")
    arguments = parser.parse_args()
    command, rows = [sys.executable, "-m", "substrates_rl"], []
    for job in arguments.jobs:
        text = measure.run([*command, "plan", *job.split(), "--json"]).output
        plan = json.loads(text[text.index("{") :])
        with tempfile.TemporaryDirectory() as folder:
            budget = ["--seconds", arguments.seconds, "--out", folder]
            peak = measure.run([*command, "train", *job.split(), *budget]).peak_bytes
        total = plan["total_bytes"]["cpu"]
        print(job, plan["estimates"], total, peak, flush=True)
        rows.append(
            [f"`{job}`", f"{total / 1e6:,.0f}", f"{peak / 1e6:,.0f}", f"{total / peak:.2f}"]
        )
    measure.print_table(["Job", "Planned MB", "Peak MB", "Ratio"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
