"""Replays recorded episodes to Melting Pot's own TensorFlow bots: CONTENT BOTS RECORDING.npz ..."""

import json
import random
import sys

import dm_env
import numpy as np

from benchmarks.peers.stock import import_stock, use_bots


def replay(content: str, path: str) -> list[int]:
    recording = dict(np.load(path))
    bot = import_stock(content, "bot").build(str(recording.pop("bot")))
    random.seed(int(recording.pop("seed")))
    state, actions = bot.initial_state(), []
    for time, reward in enumerate(recording.pop("reward")):
        step_type = dm_env.StepType.MID if time else dm_env.StepType.FIRST
        observation = {key: np.asarray(values[time]) for key, values in recording.items()}
        timestep = dm_env.TimeStep(step_type, reward, float(time > 0), observation)
        action, state = bot.step(timestep, state)
        actions.append(action)
    return actions


def main(content: str, bots: str, *recordings: str) -> None:
    use_bots(content, bots)
    print(json.dumps({path: replay(content, path) for path in recordings}))


if __name__ == "__main__":
    main(*sys.argv[1:])
