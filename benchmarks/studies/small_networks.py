"""How soon smaller networks reach the paper network's return: examples/small_networks.toml.

The sweep gives the steps that each needs. The trained agents then take updates in turns on one
core, which gives the seconds for a step free of the machine's drift.
"""

import argparse
import collections
import statistics

import numpy as np

import substrates_rl as srl
from benchmarks import measure
from benchmarks.turns import update_speeds

_SHARE = 0.9  # Of the paper network's final reward: the level to reach.
_WINDOW = 80_000  # Agent steps in a trailing mean.


def _curve(run: srl.Run) -> tuple[np.ndarray, np.ndarray]:
    """Returns agent steps, and the trailing mean of the substrate's reward for 1,000 of them."""
    steps, rewards = np.array([[m["agent_steps"], m["reward_per_step"]] for m in run.metrics]).T
    width = round(_WINDOW / steps[0])
    return steps[width - 1 :], 1000 * np.convolve(rewards, np.ones(width) / width, "valid")


def _speeds(runs: list[srl.Run], updates: int) -> list[float]:
    configs = [run.config.replace(init_from=str(run.path), workers=1) for run in runs]
    return [statistics.harmonic_mean(speeds) for speeds in update_speeds(configs, updates)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweep", default=measure.REPOSITORY / "examples/small_networks.toml")
    parser.add_argument("--out", default="runs/small_networks", help="the sweep's folder")
    parser.add_argument("--updates", type=int, default=32)
    arguments = parser.parse_args()
    sweep = srl.sweep(arguments.sweep, arguments.out)
    groups: dict[str, dict[str, list[srl.Run]]] = collections.defaultdict(dict)
    for trial in sweep.trials:
        run = srl.Run(
            path := sweep.path / "trials" / trial["name"], srl.Config.load(path / "config.toml")
        )
        label = f"`{run.config.network.encoder}`, `{run.config.network.core}`"
        groups[run.config.substrate].setdefault(label, []).append(run)
    rows = []
    for substrate, variants in groups.items():
        curves = [list(map(_curve, runs)) for runs in variants.values()]
        level = _SHARE * statistics.mean(rewards[-1] for _, rewards in curves[0])
        speeds = _speeds([runs[0] for runs in variants.values()], arguments.updates)
        medians = []
        for label, by_seed, speed in zip(variants, curves, speeds, strict=True):
            seconds = [min(steps[r >= level], default=np.inf) / speed for steps, r in by_seed]
            medians.append(statistics.median(seconds))
            finals = ", ".join(f"{rewards[-1]:.1f}" for _, rewards in by_seed)
            times = ", ".join(f"{x:.0f}".replace("inf", "never") for x in seconds)
            share = f"{medians[-1] / medians[0]:.2f}" if medians[0] + medians[-1] < np.inf else ""
            rows.append([substrate, label, finals, f"{speed / speeds[0]:.2f}×", times, share])
    header = ["Substrate", "Network", "Final reward", "Speed", "Seconds", "Share of the paper's"]
    measure.print_table(header, rows)
    print(f"\n{measure.hardware()}")


if __name__ == "__main__":
    main()
