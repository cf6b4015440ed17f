"""SuperSuit turns `parallel_env` into a vector of seats, from which one shared model learns.

pip install supersuit stable-baselines3
python examples/supersuit_vector.py [STEPS]
"""

import sys

import supersuit
from gymnasium import spaces
from stable_baselines3 import PPO

import substrates_rl as srl


def pixels(observation: dict, space: spaces.Dict) -> object:
    return observation["RGB"]


env = srl.parallel_env("coins", sprite_size=4, rescale="area", render_mode="rgb_array")
env = supersuit.observation_lambda_v0(env, pixels, lambda space: space["RGB"])
env = supersuit.frame_stack_v1(env, 2)
seats = supersuit.pettingzoo_env_to_vec_env_v1(env)
seats = supersuit.concat_vec_envs_v1(seats, 2, base_class="stable_baselines3")  # Pickled copies.

model = PPO("CnnPolicy", seats, n_steps=32)
model.learn(int(sys.argv[1]) if sys.argv[1:] else 100_000)
print(f"Trained on {seats.num_envs} seats for {model.num_timesteps} agent steps.")
