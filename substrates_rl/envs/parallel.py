"""The PettingZoo face."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np
import pettingzoo
from gymnasium import spaces

from substrates_rl.engine.level import Outcome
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
    """A substrate, or a scenario's focal seats. The agent in seat i is called `player_i`."""
    return ParallelEnv(Game(find_game(name, roles), **options), render_mode)


class ParallelEnv(pettingzoo.ParallelEnv):
    metadata = {"name": "substrates_rl", **RENDER_METADATA}  # noqa: RUF012

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        self._game = game
        self.render_mode = checked_render_mode(render_mode)
        self.adapter = game.adapter
        self.possible_agents = [f"player_{seat}" for seat in game.seats]
        self.agents: list[str] = []
        self.roles = self._by_agent(game.roles)
        self.observation_spaces = self._by_agent(
            [observation_space(game.adapter) for _ in game.seats]
        )
        self.action_spaces = self._by_agent([spaces.Discrete(game.actions) for _ in game.seats])

    def observation_space(self, agent: str) -> spaces.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space[Any]:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._game.reseed(seed)
        observations = self._game.reset()
        self.agents = list(self.possible_agents)
        return self._by_agent(list(map(with_vectors, observations))), self._infos()

    def step(self, actions: Mapping[str, Any]) -> Any:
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
            self._infos(),
        )

    @functools.cached_property
    def state_space(self) -> spaces.Space[Any]:
        if not self.adapter.spec.allow_privileged:  # Wrappers test for it with `hasattr`.
            raise AttributeError(
                "state_space needs allow_privileged=True, since it is the whole map."
            )
        return observation_space(self._game.world)["WORLD.RGB"]

    def state(self) -> np.ndarray:
        """Returns the whole map, [height, width, 3], for a centralised critic.

        Raises:
            PrivilegedObservationError: Without `allow_privileged=True`.
        """
        return self._game.state()

    def render(self) -> np.ndarray | None:
        return self._game.render() if self.render_mode else None

    def close(self) -> None:
        self._game.close()

    def _by_agent(self, values: Sequence[Any]) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _infos(self) -> dict[str, dict[str, Any]]:
        return self._by_agent([{"events": own} for own in self._game.events()])
