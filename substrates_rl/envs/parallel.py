"""The PettingZoo API."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pettingzoo
from gymnasium import spaces

from substrates_rl.engine.level import Outcome
from substrates_rl.envs.base import GameEnv
from substrates_rl.envs.game import Game, Options, find_game
from substrates_rl.envs.spaces import (
    RENDER_METADATA,
    checked_render_mode,
    observation_space,
    with_vectors,
)
from substrates_rl.errors import InputError
from substrates_rl.players.selection import Choice


def parallel_env(
    name: Choice,
    roles: Sequence[str] | None = None,
    render_mode: str | None = None,
    **options: Unpack[Options],
) -> "ParallelEnv":
    """Builds a PettingZoo parallel environment for a substrate, or for a scenario's focal seats.

    Args:
        name: A substrate or a scenario, as for `make`.
        roles: Each seat's role, which also sets the number of players. Only for a substrate.
        render_mode: "rgb_array" makes `render` return the whole map.
        **options: The adapter's fields, `seed`, `bots`, `trust` and the game's, as for `make`.

    Returns:
        The environment. An official scenario also warns with `TestSetWarning`.

    Raises:
        InputError: If the name, the roles or an option is invalid.
        PrivilegedObservationError: If `observe` has a privileged key without `allow_privileged`.
        ScenarioError: If the scenario's bots are missing or cannot be loaded.
    """
    return ParallelEnv(Game(find_game(name, roles, options), **options), render_mode)


class ParallelEnv(GameEnv, pettingzoo.ParallelEnv):
    """A PettingZoo parallel environment, built by `parallel_env`.

    An observation is a dict of arrays, in which scalars have the shape (1,). The infos of
    `step` hold its event counts under "events".

    Attributes:
        possible_agents: `player_i` for each focal seat i.
        agents: All of them while an episode is running, and otherwise none.
        roles: Each agent's role, by name.
        adapter: The `Adapter` that produces the observations.
        action_names: Each action's name, such as "forward".
    """

    metadata = {"name": "substrates_rl", **RENDER_METADATA}  # noqa: RUF012

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        super().__init__(game)
        self.render_mode = checked_render_mode(render_mode)
        self.possible_agents = [f"player_{seat}" for seat in game.seats]
        self.agents: list[str] = []
        self.roles = self._by_agent(game.roles)
        self.observation_spaces = self._by_agent(
            [observation_space(game.adapter) for _ in game.seats]
        )
        self.action_spaces = self._by_agent([spaces.Discrete(game.actions) for _ in game.seats])

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        """Returns the agent's `Dict` space, with a `Box` for each observation key."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        """Returns the agent's `Discrete` space of indices into the action set."""
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Starts a new episode.

        Args:
            seed: Restarts the sequence of episodes from this seed. None continues the sequence.
            options: Ignored.

        Returns:
            Observations and empty infos, each by agent.
        """
        if seed is not None:
            self._game.reseed(seed)
        observations = self._game.reset()
        self.agents = list(self.possible_agents)
        # TorchRL makes a tensor of whatever these infos hold, and then ignores all other keys.
        infos: dict[str, Any] = {agent: {} for agent in self.agents}
        return self._by_agent(list(map(with_vectors, observations))), infos

    def step(self, actions: Mapping[str, Any]) -> Any:
        """Advances one step. The episode ends for all agents at once.

        Args:
            actions: An index into the action set for each agent, by name.

        Returns:
            Observations, rewards, terminations, truncations and infos, each by agent. An episode
            that reaches the time limit is truncated.

        Raises:
            InputError: If no episode is running, or an action is missing or invalid.
            RunError: If the level's Lua fails.
        """
        if self.agents and (not isinstance(actions, Mapping) or set(actions) != set(self.agents)):
            raise InputError(f"step takes a dict with an action for each of {self.agents}.")
        observations, rewards, outcome = self._game.step([actions[name] for name in self.agents])
        if outcome is not Outcome.RUNNING:
            self.agents = []
        return (
            self._by_agent(list(map(with_vectors, observations))),
            self._by_agent(rewards.tolist()),
            dict.fromkeys(self.possible_agents, outcome is Outcome.TERMINATED),
            dict.fromkeys(self.possible_agents, outcome is Outcome.TRUNCATED),
            {agent: {"events": counts} for agent, counts in self.events().items()},
        )

    def events(self) -> dict[str, dict[str, int]]:
        """Counts the last step's events, also for wrappers that drop the infos.

        Returns:
            For each agent, counts by name, such as {"zap.source": 1}.
        """
        return self._by_agent(self._game.events())

    @functools.cached_property
    def state_space(self) -> spaces.Space[Any]:
        """The `Box` space of `state`. The attribute exists only with `allow_privileged=True`."""
        if not self.adapter.spec.allow_privileged:  # Wrappers test for it with `hasattr`.
            raise AttributeError(
                "state_space needs allow_privileged=True, since it is the whole map."
            )
        return observation_space(self._game.world)["WORLD.RGB"]

    def state(self) -> np.ndarray:
        """Returns the global state, for a centralised critic.

        Returns:
            The whole map at the agents' sprite size, as uint8 pixels [height, width, 3].

        Raises:
            PrivilegedObservationError: Without `allow_privileged=True`.
            InputError: If no episode has been started, or the map's size varies.
        """
        return self._game.state()

    def render(self) -> np.ndarray | None:
        """Draws the whole map, for display.

        Returns:
            uint8 pixels [height, width, 3], or None if `render_mode` is None.

        Raises:
            InputError: If there is a `render_mode`, and no episode has been started.
        """
        return self._game.render() if self.render_mode else None

    def _by_agent(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))
