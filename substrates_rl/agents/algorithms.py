"""The algorithms that learn from a replay, by name."""

from collections.abc import Mapping
from typing import Any

from substrates_rl.agents.dqn import DQN
from substrates_rl.agents.off_policy import OffPolicyAlgorithm
from substrates_rl.agents.sac import SAC
from substrates_rl.agents.settings import DQNSettings, SACSettings, TD3Settings
from substrates_rl.agents.td3 import TD3

_OFF_POLICY = {"dqn": (DQN, DQNSettings), "sac": (SAC, SACSettings), "td3": (TD3, TD3Settings)}


def off_policy_algorithm(config: Mapping[str, Any]) -> OffPolicyAlgorithm | None:
    """From a config as plain data. None for PPO."""
    if (name := config["algorithm"]) not in _OFF_POLICY:
        return None
    algorithm, settings = _OFF_POLICY[name]
    return algorithm(settings(**config[name]))
