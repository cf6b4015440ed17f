"""The standard job with one shared network, on sb3-contrib's RecurrentPPO: CONTENT SECONDS."""

import json
import sys
import time
from typing import Any

import numpy as np
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.vec_env import VecEnv

from benchmarks.peers import standard_job as job

_SEATS = job.ENVS * job.PLAYERS


class Seats(VecEnv):
    """Each seat of each arena is one of SB3's environments."""

    def __init__(self, content: str) -> None:
        self._arenas = [job.Arena(content) for _ in range(job.ENVS)]
        super().__init__(_SEATS, job.OBSERVATION_SPACE, job.ACTION_SPACE)

    def reset(self) -> Any:
        return _stacked([arena.reset() for arena in self._arenas])

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions.reshape(job.ENVS, job.PLAYERS)

    def step_wait(self) -> Any:
        seen, rewards, ended = zip(*map(job.Arena.step, self._arenas, self._actions), strict=True)
        infos: list[dict[str, Any]] = [{} for _ in range(_SEATS)]
        return _stacked(seen), np.ravel(rewards), np.repeat(ended, job.PLAYERS), infos

    def get_attr(self, *unused: Any) -> list[None]:
        return [None] * _SEATS

    close = set_attr = env_method = env_is_wrapped = get_attr


class PaperFeatures(BaseFeaturesExtractor):
    def __init__(self, space: Any) -> None:
        super().__init__(space, job.FEATURES)
        self.torso = job.Torso()

    def forward(self, observations: Any) -> Any:
        # SB3 has moved the channels first.
        return self.torso(observations["obs"].permute(0, 2, 3, 1), observations["vector"])


def _stacked(by_arena: Any) -> dict[str, np.ndarray]:
    seats = [seat for arena in by_arena for seat in arena]
    return {key: np.stack([seat[key] for seat in seats]) for key in seats[0]}


def main(content: str, seconds: str) -> None:
    network = {"features_extractor_class": PaperFeatures, "net_arch": [], "lstm_hidden_size": 128}
    model = RecurrentPPO(
        "MultiInputLstmPolicy",
        Seats(content),
        n_steps=job.STEPS,
        batch_size=_SEATS * job.STEPS // 4,
        n_epochs=2,
        policy_kwargs={**network, "shared_lstm": True, "enable_critic_lstm": False},
        device="cpu",
    )
    model.learn(1)  # One whole update.
    start, steps = time.perf_counter(), model.num_timesteps
    while time.perf_counter() - start < float(seconds):
        model.learn(1, reset_num_timesteps=False)
    print(json.dumps({"speed": (model.num_timesteps - steps) / (time.perf_counter() - start)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
