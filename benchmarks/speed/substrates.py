"""Training speed on every substrate, with the default config."""

import argparse
import time

import substrates_rl as srl
from benchmarks import measure
from substrates_rl.engine.catalogue import melting_pot_names
from substrates_rl.planning.resolve import resolve
from substrates_rl.training.trainer import Trainer


def measure_substrate(name: str, updates: int) -> list[object]:
    """A few updates hold few resets, so a reset is timed apart, and left out of the speed."""
    resolved = resolve(srl.Config(substrate=name))
    with Trainer(resolved) as trainer:
        _, *lines = (trainer.update() for _ in range(1 + updates))
    lines = [line for line in lines if not line["episodes"]] or lines
    seconds = sum(resolved.dimensions.steps_per_update / line["steps_per_second"] for line in lines)
    engine = sum(line["engine_seconds"] for line in lines) / seconds
    level, start = (
        resolved.network.adapter.substrate.level(resolved.seating.agent_roles),
        time.perf_counter(),
    )
    level.reset(0)
    reset = time.perf_counter() - start
    speed = len(lines) * resolved.dimensions.steps_per_update / seconds
    return [name, resolved.seating.agents, f"{speed:,.0f}", f"{engine:.0%}", f"{reset:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("substrates", nargs="*", help="default: all 49")
    parser.add_argument("--updates", type=int, default=3, help="that are timed, after the first")
    arguments = parser.parse_args()
    names = arguments.substrates or melting_pot_names()
    rows = [measure_substrate(name, arguments.updates) for name in names]
    header = ["Substrate", "Players", "Agent steps a second", "Engine", "Reset, s"]
    measure.print_table(header, rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
