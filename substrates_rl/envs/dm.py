"""The dm_env face."""

from collections.abc import Sequence
from typing import Any, Unpack

import dm_env
import numpy as np
from dm_env import specs

from substrates_rl.engine.level import Outcome
from substrates_rl.envs.game import Game, Options, find_game
from substrates_rl.players.selection import Choice


def make(name: Choice, roles: Sequence[str] | None = None, **options: Unpack[Options]) -> "DmEnv":
    """A substrate, or a scenario's focal seats. Each list has one item for each player.

    The last timestep's discount is 0 after a termination, and 1 after the time limit.
    """
    return DmEnv(Game(find_game(name, roles), **options))


class DmEnv(dm_env.Environment):
    def __init__(self, game: Game) -> None:
        self._game = game
        self.roles = game.roles
        self.adapter = game.adapter

    def reset(self) -> dm_env.TimeStep:
        return dm_env.restart(self._game.reset())

    def step(self, action: Sequence[int]) -> dm_env.TimeStep:
        if not self._game.running:  # dm_env's contract.
            return self.reset()
        observations, rewards, outcome = self._game.step(action)
        step_type = dm_env.StepType.MID if outcome is Outcome.RUNNING else dm_env.StepType.LAST
        discount = np.float64(outcome is not Outcome.TERMINATED)
        return dm_env.TimeStep(step_type, list(rewards), discount, observations)

    def observation_spec(self) -> list[dict[str, specs.Array]]:
        arrays = self.adapter.specs.items()
        return [{key: specs.Array(*spec, name=key) for key, spec in arrays} for _ in self.roles]

    def action_spec(self) -> list[specs.DiscreteArray]:
        return [specs.DiscreteArray(self._game.actions, np.int64, "action") for _ in self.roles]

    def reward_spec(self) -> Any:
        return [specs.Array((), np.float64, "reward") for _ in self.roles]

    def events(self) -> list[dict[str, int]]:
        """For each player, the counts of the last step's events, such as {"zap.source": 1}."""
        return self._game.events()

    def render(self) -> np.ndarray:
        return self._game.render()

    def close(self) -> None:
        self._game.close()
