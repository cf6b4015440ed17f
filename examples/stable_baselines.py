"""Stable-Baselines3 learns one seat of `gym_env`, and its model is then scored as a Policy.

pip install stable-baselines3
python examples/stable_baselines.py [STEPS]
"""

import sys

import dm_env
import numpy as np
from stable_baselines3 import PPO

import substrates_rl as srl

SUBSTRATE = "collaborative_cooking__cramped"


class ModelPolicy:
    def __init__(self, model: PPO) -> None:
        self._model = model

    def initial_state(self) -> None:
        return None

    def step(self, timestep: dm_env.TimeStep, prev_state: None) -> tuple[int, None]:
        seen = {key: np.atleast_1d(value) for key, value in timestep.observation.items()}
        return int(self._model.predict(seen)[0]), None

    def close(self) -> None:
        pass


env = srl.gym_env(SUBSTRATE, seat=0, others="random")
model = PPO("MultiInputPolicy", env, n_steps=128, seed=0)
model.learn(int(sys.argv[1]) if sys.argv[1:] else 100_000)

result = srl.evaluate(ModelPolicy(model), f"{SUBSTRATE}:focal_minority", episodes=1)
print("Return beside a random player:", result.scenarios[0]["focal_per_capita_return"])
