"""Builds the learning rule that a config names, and the algorithm that applies it."""

from collections.abc import Mapping
from typing import Any

from substrates_rl.algorithms.base import Algorithm, LearnerSpec, LearningRule
from substrates_rl.algorithms.off_policy.algorithm import OffPolicyAlgorithm
from substrates_rl.algorithms.off_policy.dqn import DQN
from substrates_rl.algorithms.off_policy.rule import OffPolicyRule
from substrates_rl.algorithms.off_policy.sac import SAC
from substrates_rl.algorithms.off_policy.td3 import TD3
from substrates_rl.algorithms.ppo import PPO, PPOAlgorithm
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.config.sections import (
    DQNSettings,
    PPOSettings,
    ReplaySettings,
    SACSettings,
    TD3Settings,
)

_OFF_POLICY = {"dqn": (DQN, DQNSettings), "sac": (SAC, SACSettings), "td3": (TD3, TD3Settings)}


def learning_rule(config: Mapping[str, Any]) -> LearningRule:
    """Builds the rule from a config as plain data, such as a checkpoint holds."""
    if (name := config["algorithm"]) not in _OFF_POLICY:
        return PPO(PPOSettings(**config["ppo"]))
    rule, settings = _OFF_POLICY[name]
    return rule(settings(**config[name]), ReplaySettings(**config["replay"]))


def algorithm_for(rule: LearningRule, spec: LearnerSpec, buffer: RolloutBuffer) -> Algorithm:
    """Builds the algorithm that applies `rule` to the rollouts in `buffer`."""
    if isinstance(rule, PPO):
        return PPOAlgorithm(rule, spec, buffer)
    assert isinstance(rule, OffPolicyRule)
    return OffPolicyAlgorithm(rule, spec, buffer)
