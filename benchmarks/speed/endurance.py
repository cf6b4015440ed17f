"""Whether speed and memory stay flat over a long run, on a substrate that keeps making new tiles.

A fixed piece of work is timed between updates, so that the machine's drift can be divided out.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.engine.catalogue import load_substrate

_PARTS = 6
_UPDATES_BETWEEN_READINGS = 5


class Yardstick:
    """Times the same hundred engine steps, again and again."""

    def __init__(self) -> None:
        substrate = load_substrate("lab2d/clean_up")
        self._level = substrate.level(substrate.default_roles)
        shape = (100, len(substrate.default_roles))
        self._actions = np.random.default_rng(0).integers(len(substrate.action_set), size=shape)
        self.seconds: dict[int, float] = {}  # By update.

    def __call__(self, line: Mapping[str, Any]) -> None:
        if line["update"] % _UPDATES_BETWEEN_READINGS == 0:
            self._level.reset(0)
            start = time.perf_counter()
            for actions in self._actions:
                self._level.step(actions)
                self._level.observe_all("RGB")
            self.seconds[line["update"]] = time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--out", help="keeps the run there")
    arguments = parser.parse_args()
    config = srl.Config(
        substrate="territory__open", seconds=60 * arguments.minutes, network={"sharing": "all"}
    )
    yardstick = Yardstick()
    with tempfile.TemporaryDirectory() as scratch:
        lines = srl.train(config, arguments.out or scratch, callbacks=[yardstick]).metrics

    rows, first = [], None
    for part in np.array_split(np.array(lines[1:]), _PARTS):
        steps = part[-1]["agent_steps"] - part[0]["agent_steps"]
        speed = steps / (part[-1]["seconds"] - part[0]["seconds"])
        readings = [yardstick.seconds.get(line["update"]) for line in part]
        adjusted = speed * statistics.median(filter(None, readings))
        first = first or adjusted
        rows.append(
            [
                f"{part[0]['seconds'] / 60:.0f} to {part[-1]['seconds'] / 60:.0f}",
                f"{speed:,.0f}",
                f"{adjusted / first:.2f}",
                f"{max(line['memory_bytes'] for line in part) / 1e6:,.0f}",
                f"{max(line['tiles'] for line in part):,}",
            ]
        )
    header = ["Minutes", "Agent steps a second", "Without drift", "Peak MB", "Most tiles"]
    measure.print_table(header, rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
