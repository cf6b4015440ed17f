"""The dm_env API."""

from collections.abc import Sequence
from typing import Any, Unpack

import dm_env
import numpy as np
from dm_env import specs

from substrates_rl.engine.level import Outcome
from substrates_rl.envs.base import GameEnv
from substrates_rl.envs.game import Game, Options, find_game
from substrates_rl.players.selection import Choice


def make(name: Choice, roles: Sequence[str] | None = None, **options: Unpack[Options]) -> "DmEnv":
    """Builds a dm_env environment for a substrate, or for a scenario's focal seats.

    Args:
        name: A substrate's name or FILE.py, in which every seat is focal. Or a scenario: an
            official name, `SUBSTRATE:BUILT_IN`, a TOML file or a `CustomScenario`.
        roles: Each seat's role, which also sets the number of players. Only for a substrate.
        **options: `sprite_size`, `rescale`, `observe` and `allow_privileged` as in `AdapterSpec`.
            `seed` fixes the sequence of episodes. `bots` and `trust` load a scenario's
            background, as in `evaluate`. `substrate_options`, `players` and `map` change the game,
            as in a config.

    Returns:
        The environment. An official scenario also warns with `TestSetWarning`.

    Raises:
        InputError: If the name, the roles or an option is invalid.
        PrivilegedObservationError: If `observe` has a privileged key without `allow_privileged`.
        ScenarioError: If the scenario's bots are missing or cannot be loaded.
    """
    return DmEnv(Game(find_game(name, roles, options), **options))


class DmEnv(GameEnv, dm_env.Environment):
    """A multi-player dm_env environment, built by `make`.

    Actions, rewards, observations and their specs are lists with one item for each focal seat.

    Attributes:
        roles: Each focal seat's role.
        adapter: The `Adapter` that produces the observations.
        action_names: Each action's name, such as "forward".
    """

    def __init__(self, game: Game) -> None:
        super().__init__(game)
        self.roles = game.roles

    def reset(self) -> dm_env.TimeStep:
        """Starts a new episode.

        Returns:
            The first timestep, whose reward and discount are None.
        """
        return dm_env.restart(self._game.reset())

    def step(self, action: Sequence[int]) -> dm_env.TimeStep:
        """Advances one step. If no episode is running, it ignores `action` and calls `reset`.

        Args:
            action: An index into the action set for each player, [player].

        Returns:
            A timestep with a reward and a dict of observations for each player. The discount is 0
            after a termination, and otherwise 1, including at the time limit.

        Raises:
            InputError: If the number of actions is wrong, or one is not a valid index.
            RunError: If the level's Lua fails.
        """
        if not self._game.running:  # dm_env's contract.
            return self.reset()
        observations, rewards, outcome = self._game.step(action)
        step_type = dm_env.StepType.MID if outcome is Outcome.RUNNING else dm_env.StepType.LAST
        discount = np.float64(outcome is not Outcome.TERMINATED)
        return dm_env.TimeStep(step_type, list(rewards), discount, observations)

    def observation_spec(self) -> list[dict[str, specs.Array]]:
        """Returns each player's observation specs, by key."""
        arrays = self.adapter.specs.items()
        return [{key: specs.Array(*spec, name=key) for key, spec in arrays} for _ in self.roles]

    def action_spec(self) -> list[specs.DiscreteArray]:
        """Returns each player's discrete action spec."""
        return [specs.DiscreteArray(self._game.actions, np.int64, "action") for _ in self.roles]

    def reward_spec(self) -> Any:
        """Returns each player's reward spec, a float64 scalar."""
        return [specs.Array((), np.float64, "reward") for _ in self.roles]

    def events(self) -> list[dict[str, int]]:
        """Counts the last step's events.

        Returns:
            For each player, counts by name, such as {"zap.source": 1}. Events that name no player
            start with `world.`, and count for every player.
        """
        return self._game.events()

    def render(self) -> np.ndarray:
        """Draws the whole map, for display. As an agent's input it would be privileged.

        Returns:
            uint8 pixels, [height, width, 3].

        Raises:
            InputError: If no episode has been started.
        """
        return self._game.render()
