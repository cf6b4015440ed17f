"""The Gymnasium face: one seat, with policies in all the others."""

from collections.abc import Sequence
from typing import Any, Unpack

import gymnasium
import numpy as np

from scenarios.spec import RANDOM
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

Observation = dict[str, np.ndarray]


def gym_env(
    name: Choice,
    seat: int | None = None,
    others: Any = RANDOM,
    roles: Sequence[str] | None = None,
    render_mode: str | None = None,
    **options: Unpack[Options],
) -> "GymEnv":
    """One focal seat (by default the first) of a substrate or a scenario.

    `others` fills the remaining focal seats: "random", "noop", a Policy or a population. A bare
    Policy sees what the seat itself sees. A scenario's background stays as it is.
    """
    scenario = find_game(name, roles)
    seat = scenario.focal_seats[0] if seat is None else seat
    if not isinstance(seat, int | np.integer) or seat not in scenario.focal_seats:
        raise InputError(
            f"seat must be one of the focal seats {scenario.focal_seats}, not {seat!r}."
        )
    return GymEnv(Game(scenario, seat, others, **options), render_mode)


class GymEnv(gymnasium.Env[Any, Any]):
    metadata = RENDER_METADATA

    def __init__(self, game: Game, render_mode: str | None = None) -> None:
        self._game = game
        self.render_mode = checked_render_mode(render_mode)
        self.adapter = game.adapter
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

    def close(self) -> None:
        self._game.close()
