"""What the dm_env, Gymnasium and PettingZoo environments have in common."""

from collections.abc import Mapping
from typing import Any

from substrates_rl.envs.game import Game


class GameEnv:
    def __init__(self, game: Game) -> None:
        self._game = game
        self.adapter = game.adapter
        self.action_names = game.action_names

    def describe(self, observation: Mapping[str, Any]) -> str:
        """Puts an observation into words.

        Args:
            observation: One player's dict, with CELLS or with RGB at sprite size 8.

        Returns:
            A few lines: what is in view and where, and the permitted counts.
        """
        return self.adapter.describe(observation)

    def close(self) -> None:
        """Frees the current episode."""
        self._game.close()
