"""What event counts, rewards and heads cost the standard job.

All variants live at once and take one update each in turn, so that drift hits them alike.
"""

import argparse
import contextlib
import statistics
import time
from typing import Any

import substrates_rl as srl
from benchmarks import measure
from benchmarks.training import STANDARD_JOB
from substrates_rl.training.resolve import resolve
from substrates_rl.training.trainer import Trainer

VARIANTS: dict[str, dict[str, Any]] = {
    "no hook": {"count_events": False},
    "no hook, again": {"count_events": False},
    "event counts (the default)": {},
    "prosocial": {"reward": "prosocial"},
    "inequity_aversion": {"reward": "inequity_aversion"},
    "mappo": {"heads": ["mappo"]},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--updates", type=int, default=20)
    arguments = parser.parse_args()
    standard = srl.Config.load(STANDARD_JOB)
    seconds: dict[str, list[float]] = {name: [] for name in VARIANTS}
    with contextlib.ExitStack() as stack:
        trainers = {
            n: stack.enter_context(Trainer(resolve(standard.replace(**c))))
            for n, c in VARIANTS.items()
        }
        for _ in range(1 + arguments.updates):
            for name, trainer in trainers.items():
                start = time.perf_counter()
                trainer.update()
                seconds[name].append(time.perf_counter() - start)
    rows = []
    for name, own in list(seconds.items())[1:]:
        costs = [1 - plain / taken for plain, taken in zip(seconds["no hook"], own, strict=True)][
            1:
        ]
        low, median, high = statistics.quantiles(costs)
        rows.append([name, f"{median:.1%}", f"{low:.1%} to {high:.1%}"])
    measure.print_table(["With", "Speed lost", "Quartiles"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
