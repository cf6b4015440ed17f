"""What the default settings learn on the prisoner's dilemma arena in 1 M agent steps."""

import argparse
import tempfile
from collections.abc import Sequence
from typing import Any

import substrates_rl as srl
from benchmarks import measure

_WINDOW = 16  # Episodes: two of each environment.


def trailing_returns(metrics: Sequence[dict[str, Any]]) -> list[tuple[int, float]]:
    """(agent steps, mean per-capita return of the last episodes), once there are enough of them."""
    returns: list[float] = []
    points = []
    for line in metrics:
        returns += [line["per_capita_return"]] * line["episodes"]
        if len(returns) >= _WINDOW:
            points.append((line["agent_steps"], sum(returns[-_WINDOW:]) / _WINDOW))
    return points


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sprite-sizes", type=int, nargs="+", default=[8, 1])
    parser.add_argument("--workers", default="auto")
    arguments = parser.parse_args()
    rows = []
    for size in arguments.sprite_sizes:
        for seed in arguments.seeds:
            observation = srl.AdapterSpec(sprite_size=size)
            config = srl.Config(seed=seed, workers=arguments.workers, observation=observation)
            with tempfile.TemporaryDirectory() as out:
                run = srl.train(config, out)
                points = trailing_returns(run.metrics)
            passed = next((f"{steps:,}" for steps, value in points if value > 15), "never")
            first, last = (f"{points[index][1]:.1f}" for index in (0, -1))
            rows.append([run.config.network.encoder, seed, first, last, passed])
            print(*rows[-1], flush=True)
    measure.print_table(["Encoder", "Seed", "First", "Last", "Passes 15 at step"], rows)


if __name__ == "__main__":
    main()
