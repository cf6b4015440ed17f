"""Training seats that hold frozen runs, official bots or any Policy."""

from typing import Any

import numpy as np

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.engine.level import ArraySpec, Level, Outcome
from substrates_rl.evaluation import assets
from substrates_rl.evaluation.background import Backgrounds
from substrates_rl.evaluation.custom import CustomScenario
from substrates_rl.evaluation.global_streams import seeded_globals
from substrates_rl.evaluation.match import Match
from substrates_rl.rollout.seating import Seating
from substrates_rl.training.config import CoPlayerSettings
from substrates_rl.trust import Trust


class CoPlayers:
    """They are seated and stepped just as a scenario's background is."""

    def __init__(
        self, settings: CoPlayerSettings, seating: Seating, adapter: Adapter, trust: Trust
    ) -> None:
        scenario = CustomScenario(
            name="co_players",
            roles=seating.roles,
            focal=seating.own_seats,
            background=settings.policies,
        ).resolve(adapter.substrate.name)
        self.backgrounds = Backgrounds(assets.bots_folder(settings.bots), trust)
        self._match = Match(scenario, None, self.backgrounds, open_seats=seating.own_seats)
        self._sprite_size = adapter.engine_sprite_size

    def level(self) -> Level:
        return _SharedLevel(self._match, self._sprite_size)


class _SharedLevel(Level):
    def __init__(self, match: Match, sprite_size: int) -> None:
        self._match = match
        self._sprite_size = sprite_size
        self._own_seats = match.scenario.focal_seats

    def reset(self, seed: int) -> None:
        with seeded_globals(seed):
            [self._episode], _, self._act = self._match.start([seed], [self._sprite_size])
        self._level = self._episode.levels[self._sprite_size]
        self.rewards = self._episode.rewards

    def step(self, actions: np.ndarray) -> Outcome:
        """Writes the co-players' actions into `actions`."""
        episode = self._episode
        self._act()
        episode.actions[self._own_seats] = actions[self._own_seats]
        actions[:] = episode.actions
        episode.step()
        self.rewards = episode.rewards
        return episode.outcome

    def observe(self, key: str, seat: int) -> np.ndarray:
        return self._level.observe(key, seat)

    def observe_all(self, key: str) -> np.ndarray:
        return self._level.observe_all(key)

    def sprites(self) -> np.ndarray | None:
        return self._level.sprites()

    def observation_specs(self) -> dict[str, ArraySpec]:
        return self._level.observation_specs()

    def events(self) -> list[tuple[str, list[Any]]]:
        return self._level.events()

    def layer_legend(self) -> tuple[list[str], list[str]]:
        return self._level.layer_legend()
