"""The environment alone against stock Melting Pot, and what repeatable seeds add to a step."""

import argparse
import functools
import statistics
import sys
import time

import numpy as np

from benchmarks import measure
from benchmarks.measure import Sample
from benchmarks.peers.venvs import peer_command
from substrates_rl.engine.catalogue import load_substrate, melting_pot_names
from substrates_rl.engine.level import EngineLevel
from substrates_rl.engine.substrate import EngineSubstrate

SUBSTRATES = (
    "prisoners_dilemma_in_the_matrix__arena",
    "clean_up",
    "territory__rooms",
    "allelopathic_harvest__open",
)
_ROUNDS, _STEPS = 9, 10  # Few enough that no episode ends.


def random_play(name: str, seconds: float, side: str) -> Sample:
    _, *command = stock = peer_command("sb3", "random_play", name, seconds, side)
    finished = measure.run([sys.executable, *command] if side == "ours" else stock)
    return Sample(finished.report["speed"], finished.peak_bytes)


def cost_of_seeds(name: str) -> float:
    """A step's time with tables walked in sorted order, over its time with LuaJIT's own order."""
    substrate = load_substrate(name)
    assert isinstance(substrate, EngineSubstrate)
    seats, ordered = len(substrate.default_roles), substrate.settings(substrate.default_roles, 0)
    levels = [
        EngineLevel(name, {0: settings}.__getitem__, substrate.action_set, seats, 8)
        for settings in (ordered, {**ordered, "prelude.unordered": "true"})
    ]
    for level in levels:
        level.reset(0)
    ratios = []
    shape = (_ROUNDS, _STEPS, seats)
    for actions in np.random.default_rng(0).integers(len(substrate.action_set), size=shape):
        seconds = []
        for level in levels:
            start = time.perf_counter()
            for step in actions:
                level.step(step)
            seconds.append(time.perf_counter() - start)
        ratios.append(seconds[0] / seconds[1])
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="at least, in whole episodes")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", metavar="SUBSTRATE", help="compare these, and stop")
    arguments = parser.parse_args()
    rows = []
    for name in arguments.only or SUBSTRATES:
        play = functools.partial(random_play, name, arguments.seconds)
        sides = {side: functools.partial(play, side) for side in ("ours", "stock")}
        samples = measure.alternate(sides, arguments.repeats).values()
        speeds = [f"{measure.median_speed(rounds):,.0f}" for rounds in samples]
        rows.append([name, *speeds, measure.ratio(*samples)])
    measure.print_table(["Steps a second", "Ours", "Stock", "Our lead"], rows)
    if arguments.only:
        return
    costs = {name: cost_of_seeds(name) - 1 for name in melting_pot_names()}
    worst = max(costs, key=costs.__getitem__)
    print(
        f"\nRepeatable seeds add {statistics.median(costs.values()):.1%} to the median substrate's"
    )
    print(f"step, and {costs[worst]:.0%} at most ({worst}).\n\n{measure.hardware()}")


if __name__ == "__main__":
    main()
