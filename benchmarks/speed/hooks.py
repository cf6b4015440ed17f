"""What event counts, rewards and heads cost the standard job."""

import argparse
import statistics
from typing import Any

import substrates_rl as srl
from benchmarks import measure
from benchmarks.speed.training import STANDARD_JOB
from benchmarks.turns import update_speeds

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
    configs = [standard.replace(**changes) for changes in VARIANTS.values()]
    plain, *others = update_speeds(configs, arguments.updates)
    rows = []
    for name, speeds in zip(list(VARIANTS)[1:], others, strict=True):
        costs = [1 - speed / full for speed, full in zip(speeds, plain, strict=True)]
        low, median, high = statistics.quantiles(costs)
        rows.append([name, f"{median:.1%}", f"{low:.1%} to {high:.1%}"])
    measure.print_table(["With", "Speed lost", "Quartiles"], rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
