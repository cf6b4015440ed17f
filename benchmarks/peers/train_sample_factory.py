"""The standard job on Sample Factory: CONTENT SECONDS NETWORKS async|serial."""

import functools
import json
import sys
import tempfile
import time
from typing import Any

import gymnasium
from sample_factory.algo.utils.agent_policy_mapping import AgentPolicyMapping
from sample_factory.algo.utils.context import global_model_factory
from sample_factory.algo.utils.misc import LEARNER_ENV_STEPS
from sample_factory.cfg.arguments import parse_full_cfg, parse_sf_args
from sample_factory.envs.env_utils import register_env
from sample_factory.model.encoder import Encoder
from sample_factory.train import make_runner

from benchmarks.peers import standard_job as job

_FLAGS = """env=arena device=cpu async_rl=True num_workers=2 num_envs_per_worker=4
worker_num_splits=1 rollout=128 recurrence=32 num_batches_per_epoch=4 num_epochs=2
normalize_input=False obs_scale=255 use_rnn=True rnn_type=lstm rnn_size=128 nonlinearity=relu
decorrelate_envs_on_one_worker=False decorrelate_experience_max_seconds=0 save_every_sec=100000
save_best_every_sec=100000 heartbeat_reporting_interval=100000 log_to_file=False"""


def _own_policy(self: Any, agent: int, *environment: int) -> int:
    return agent % self.num_policies


# Its workers import this module too, so each player keeps one policy everywhere.
AgentPolicyMapping.get_policy_for_agent = _own_policy


class Arena(gymnasium.Env):
    num_agents, is_multiagent = job.PLAYERS, True
    observation_space, action_space = job.OBSERVATION_SPACE, job.ACTION_SPACE

    def __init__(self, content: str, *unused: Any, **options: Any) -> None:
        self._arena = job.Arena(content)

    def reset(self, **options: Any) -> Any:
        return self._arena.reset(), [{} for _ in range(job.PLAYERS)]

    def step(self, actions: Any) -> Any:
        seen, rewards, ended = self._arena.step(actions)
        return seen, rewards, [ended] * len(seen), [False] * len(seen), [{} for _ in seen]


class PaperEncoder(Encoder):
    def __init__(self, config: Any, space: Any) -> None:
        super().__init__(config)
        self.torso = job.Torso()

    def forward(self, observations: Any) -> Any:
        return self.torso(observations["obs"], observations["vector"])

    def get_out_size(self) -> int:
        return job.FEATURES


def main(content: str, seconds: str, networks: str, mode: str) -> None:
    policies = int(networks)
    register_env("arena", functools.partial(Arena, content))
    global_model_factory().register_encoder_factory(PaperEncoder)
    updates: list[list[tuple[float, int]]] = [[] for _ in range(policies)]

    def record(runner: Any, message: dict[str, int], policy: int) -> None:
        """Counts what the learners consume, each from its own first update to its last."""
        if not message[LEARNER_ENV_STEPS]:  # It has only just started.
            return
        updates[policy].append((time.perf_counter(), message[LEARNER_ENV_STEPS]))
        if all(log and log[-1][0] - log[0][0] >= float(seconds) for log in updates):
            speed = sum((log[-1][1] - log[0][1]) / (log[-1][0] - log[0][0]) for log in updates)
            print(f"\n{json.dumps({'speed': speed})}", flush=True)
            runner._stop_training()

    with tempfile.TemporaryDirectory() as folder:
        flags = [
            *_FLAGS.split(),
            f"train_dir={folder}",
            f"num_policies={policies}",
            f"batch_size={2048 // policies}",
            f"batched_sampling={policies == 1}",
            f"serial_mode={mode == 'serial'}",
        ]
        arguments = [f"--{flag}" for flag in flags]
        _, runner = make_runner(parse_full_cfg(parse_sf_args(arguments)[0], arguments))
        runner.policy_msg_handlers[LEARNER_ENV_STEPS].append(record)
        runner.init()
        runner.run()


if __name__ == "__main__":
    main(*sys.argv[1:])
