"""The Gymnasium API: the caller plays one seat, and policies play the others."""

from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium
import numpy as np

from scenarios.spec import RANDOM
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
from substrates_rl.players.populations import PopulationLike
from substrates_rl.players.selection import Choice

Observation = dict[str, np.ndarray]


def gym_env(
    name: Choice,
    seat: int | None = None,
    others: PopulationLike = RANDOM,
    roles: Sequence[str] | None = None,
    render_mode: str | None = None,
    **options: Unpack[Options],
) -> "GymEnv":
    """Makes a Gymnasium environment for one focal seat of a substrate or a scenario.

    Args:
        name: A substrate, in which every seat is focal, or a scenario.
        seat: The focal seat that the caller plays; by default the first.
        others: Who plays the other focal seats: "random", "noop", a population or a Policy. A
            Policy gets the same kind of observations as the caller. Background seats keep the
            scenario's players.
        roles: One role for each player of a substrate, which also sets their number.
        render_mode: With "rgb_array", `render()` returns the whole map. `gymnasium.make` also
            accepts "rgb_array_list" and "human".
        **options: `sprite_size`, `rescale`, `observe` and `allow_privileged` choose the
            observations, `seed` fixes the episodes, and `bots` and `trust` are as in `evaluate`.
            `substrate_options`, `players` and `map` change the game, as in a config.

    Returns:
        The environment. Call `reset` before `step`.

    Raises:
        InputError: If an argument is invalid.
        ScenarioError: If the scenario's bots are missing or cannot run.
    """
    if render_mode in ("human", "rgb_array_list"):
        raise InputError(
            f"render_mode {render_mode!r} needs a Gymnasium wrapper. Use gymnasium.make("
            f'"substrates_rl.gym:MeltingPot/NAME-v0", render_mode="{render_mode}"), which adds it.'
        )
    scenario = find_game(name, roles, options)
    seat = scenario.focal_seats[0] if seat is None else seat
    if not isinstance(seat, int | np.integer) or seat not in scenario.focal_seats:
        raise InputError(
            f"seat must be one of the focal seats {scenario.focal_seats}, not {seat!r}."
        )
    return GymEnv(Game(scenario, seat, others, **options), render_mode)


# `gymnasium.make` reads the entry point's metadata, to add its wrappers for other render modes.
gym_env.metadata = RENDER_METADATA  # type: ignore[attr-defined]


class GymEnv(GameEnv, gymnasium.Env[Any, Any]):
    metadata = RENDER_METADATA

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        super().__init__(game)
        self.render_mode = checked_render_mode(render_mode)
        self.observation_space = observation_space(game.adapter)
        self.action_space = gymnasium.spaces.Discrete(game.actions)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            self._game.reseed(seed)
        return with_vectors(self._game.reset()[0]), {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        [observation], [reward], outcome = self._game.step([action])
        ends = outcome is Outcome.TERMINATED, outcome is Outcome.TRUNCATED
        return with_vectors(observation), float(reward), *ends, {"events": self._game.events()[0]}

    def render(self) -> Any:
        return self._game.render() if self.render_mode else None
