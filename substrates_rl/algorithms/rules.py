"""Builds the learning rule that a config names, and the algorithm that applies it."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Self

from substrates_rl import plugins
from substrates_rl.algorithms.advantages import ADVANTAGES, Advantage
from substrates_rl.algorithms.base import Algorithm, LearnerSpec
from substrates_rl.algorithms.off_policy.algorithm import OffPolicyAlgorithm
from substrates_rl.algorithms.off_policy.dqn import DQN
from substrates_rl.algorithms.off_policy.rule import OffPolicyRule
from substrates_rl.algorithms.off_policy.sac import SAC
from substrates_rl.algorithms.off_policy.td3 import TD3
from substrates_rl.algorithms.ppo import PPO
from substrates_rl.algorithms.ppo_update import PPOAlgorithm
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.config.schema import LEARNING_TABLES, Config
from substrates_rl.config.sections import (
    DQNSettings,
    ReplaySettings,
    SACSettings,
    ScheduledPPOSettings,
    TD3Settings,
)
from substrates_rl.networks.behaviour import SAMPLING, Behaviour

_OFF_POLICY = {"dqn": (DQN, DQNSettings), "sac": (SAC, SACSettings), "td3": (TD3, TD3Settings)}


@dataclasses.dataclass(frozen=True)
class RuleChoice:
    """A config's choice of learning rule. Users' classes are built where they are used."""

    config: Mapping[str, Any]  # As plain data.

    @classmethod
    def of(cls, config: Config) -> Self:
        keys = {
            "algorithm",
            "algorithm_options",
            "advantage",
            "advantage_options",
            *LEARNING_TABLES,
        }
        values = {key: value for key, value in config.as_dict().items() if key in keys}
        if config.uses_ppo:
            values["ppo"]["budget"] = config.schedule_budget
        return cls(values)

    def __reduce__(self) -> tuple[Any, ...]:
        return plugins.reduced(RuleChoice, (self.config,), self.config)

    @property
    def is_off_policy(self) -> bool:
        return self.config["algorithm"] in _OFF_POLICY

    def check(self) -> bool:
        """Builds the rule's parts, and returns whether it needs action-value critics."""
        if self.is_off_policy:
            return self.off_policy().has_critics
        self.ppo(), self.advantage()
        return False

    def off_policy(self) -> OffPolicyRule:
        rule, settings = _OFF_POLICY[name := self.config["algorithm"]]
        return rule(settings(**self.config[name]), ReplaySettings(**self.config["replay"]))

    def ppo(self) -> PPO:
        return self._build("algorithm", {"ppo": PPO}, PPO)

    def advantage(self) -> Advantage:
        return self._build("advantage", ADVANTAGES, Advantage)

    def _build(self, key: str, built_in: Mapping[str, type], base: type) -> Any:
        arguments, options = (
            {"settings": ScheduledPPOSettings(**self.config["ppo"])},
            f"{key}_options",
        )
        return plugins.build(self.config[key], built_in, base, arguments, self.config[options])


def play_behaviour(config: Mapping[str, Any]) -> Behaviour:
    """Returns how a stored config's agents choose their actions. It imports no user's file."""
    choice = RuleChoice(config)
    return choice.off_policy().play if choice.is_off_policy else SAMPLING


def algorithm_for(choice: RuleChoice, spec: LearnerSpec, buffer: RolloutBuffer) -> Algorithm:
    """Builds the algorithm that applies a rule to the rollouts in `buffer`."""
    if choice.is_off_policy:
        return OffPolicyAlgorithm(choice.off_policy(), spec, buffer)
    return PPOAlgorithm(choice, spec, buffer)
