"""Times random play with resets and pixels: CONTENT SUBSTRATE SECONDS stock|ours."""

import json
import sys
import time
from typing import Any

import numpy as np

from benchmarks.peers.stock import import_stock


def build(content: str, name: str, side: str) -> Any:
    if side == "ours":
        import substrates_rl

        return substrates_rl.make(name, seed=0)
    substrates = import_stock(content, "substrate")
    return substrates.build(name, roles=substrates.get_config(name).default_player_roles)


def main(content: str, name: str, seconds: str, side: str) -> None:
    env, generator = build(content, name, side), np.random.default_rng(0)
    specs = env.action_spec()
    env.reset()  # Stock Melting Pot builds its first level beforehand, and later ones here.
    start, steps = time.perf_counter(), 0
    while time.perf_counter() - start < float(seconds):
        timestep = env.reset()
        while not timestep.last():
            timestep = env.step(generator.integers(specs[0].num_values, size=len(specs)).tolist())
            steps += 1
    print(json.dumps({"speed": steps / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
