"""A batch of training environments, addressed by agent rather than by seat."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.config.schedule import Progress
from substrates_rl.engine.events import EventKinds
from substrates_rl.engine.substrate import Substrate
from substrates_rl.players.episodes import NO_LIMIT
from substrates_rl.players.match import Match
from substrates_rl.players.measures import Values
from substrates_rl.players.policy_team import BlindTeam
from substrates_rl.players.seating import NO_AGENT, NO_SEAT, Seating


class FinishedEpisode(NamedTuple):
    env: int
    steps: int
    returns: np.ndarray  # [agent], in the substrate's rewards; NaN for an agent that did not play.
    events: dict[str, float]  # Means over the seats that learn; totals for `world.*`.
    training_returns: np.ndarray  # As `returns`, in the rewards that were learned from.
    social: Values
    measures: Values  # The user's.


class TimeLimit(NamedTuple):
    """Truncates training episodes."""

    steps: int
    envs: int

    def first(self, env: int) -> int:
        """Returns an environment's first limit, staggered so rollouts cover all episode phases."""
        return math.ceil(self.steps * (env + 1) / self.envs)


class EnvironmentSpec(NamedTuple):
    """What all of a run's training environments have in common."""

    adapter: Adapter
    seating: Seating
    match: Match  # Fills the co-players' seats. The population's seats are open.
    seed: int
    as_tiles: bool = True
    read_events: bool = True
    event_fields: Sequence[str] | None = None  # With None, events differ only by their names.
    limit: TimeLimit | None = None
    early: Substrate | None = None  # The variant that is played early in training.
    early_share: float | str = 1.0

    def is_early(self, progress: Progress) -> bool:
        return progress.towards(self.early_share) < 1


class Environments:
    """Steps several episodes together. Each depends only on (seed, environment, episode count).

    Each episode draws a seat for each agent. One that sits it out is shown another seat's view, and
    its action is dropped. The seats of co-players belong to no agent.

    Attributes:
        episodes: The batch, by environment and seat.
        seats: [agent, env]. Each agent's seat, or NO_SEAT.
        playing: [agent, env]. Whether it has a seat that was not handed over, and so learns.
        training_returns: [agent, env]. The collector adds up the training rewards here.
        observations: [agent, env], filled by `observe`.
        progress: Decides whether new episodes are of the early variant.
    """

    def __init__(
        self,
        spec: EnvironmentSpec,
        envs: Sequence[int],
        episodes_started: Sequence[int],
        progress: Progress = Progress(),  # noqa: B008
    ) -> None:
        """Starts an episode in each of `envs`, which have played `episodes_started` before."""
        self.spec, self.progress, self._episodes_started = spec, progress, list(episodes_started)
        kinds = EventKinds(spec.event_fields is not None, spec.event_fields or ())
        sizes = [spec.adapter.engine_sprite_size]
        self.episodes = spec.match.episodes(envs, sizes, kinds if spec.read_events else None)
        self.seats = np.zeros((spec.seating.agents, len(envs)), int)
        self.playing = np.zeros(self.seats.shape, bool)
        self.training_returns = np.zeros(self.seats.shape)
        self.observations = ObservationBatch(spec.adapter, self.seats.shape, spec.as_tiles)
        self._blind = BlindTeam(len(spec.adapter.substrate.action_set))
        self._columns = np.arange(len(envs))
        for column, env in enumerate(envs):
            self._begin(column, spec.limit.first(env) if spec.limit else NO_LIMIT)
        self._follow_episodes()

    def hand_over(self, agent: int, env: int, policy: str | None = None) -> None:
        """Gives an agent's seat to a player who does not learn, for the rest of a new episode.

        The `policy` "noop" or "random" plays as a co-player does. With none, the caller supplies
        the seat's actions in the agent's place.
        """
        self.playing[agent, env] = False
        if policy:
            self.episodes.seat(env, self._blind, {int(self.seats[agent, env]): policy})

    def agents_by_seat(self) -> np.ndarray:
        """Returns the agent in each seat, or NO_AGENT if it does not learn, [env, seat]."""
        agents, (learners, envs) = (
            np.full_like(self.episodes.actions, NO_AGENT),
            self.playing.nonzero(),
        )
        agents[envs, self.seats[learners, envs]] = learners
        return agents

    def by_agent(self, by_seat: np.ndarray) -> np.ndarray:
        """Maps [env, seat] to [agent, env], with 0 for agents that sit out."""
        return by_seat[self._columns, self.seats] * self._is_seated

    def step(self, actions: np.ndarray) -> np.ndarray:
        """Takes actions [agent, env], and returns the game's rewards, [agent, env]."""
        self.episodes.actions[self._places] = actions[self._is_seated]
        self.episodes.act()
        self.episodes.step()
        return self.by_agent(self.episodes.batch.rewards)

    def observe(self) -> None:
        """Fills `observations`. An episode that has ended shows its last frame until `restart`."""
        self.observations.read()

    def restart(self, envs: Sequence[int]) -> dict[int, FinishedEpisode]:
        """Replaces these episodes, and returns their results."""
        finished, limit = {env: self._result(env) for env in envs}, self.spec.limit
        for env in envs:
            self._begin(env, limit.steps if limit else NO_LIMIT)
        self._follow_episodes()
        return finished

    def close(self) -> None:
        """Closes the co-players' policies."""
        self.episodes.close()
        self.spec.match.close()

    def _result(self, env: int) -> FinishedEpisode:
        episodes, seats, playing = self.episodes, self.seats[:, env], self.playing[:, env]
        return FinishedEpisode(
            episodes.numbers[env],
            int(episodes.steps[env]),
            np.where(playing, episodes.returns[env, seats], np.nan),
            episodes.event_counts(env, seats[playing].tolist()),
            np.where(playing, self.training_returns[:, env], np.nan),
            *self.spec.match.measure(episodes, env),
        )

    def _begin(self, env: int, max_steps: int) -> None:
        spec, episodes = self.spec, self.episodes
        seed = derive_seed(spec.seed, "train", episodes.numbers[env], self._episodes_started[env])
        self._episodes_started[env] += 1
        spec.match.begin(episodes, env, seed, spec.early if spec.is_early(self.progress) else None)
        episodes.max_steps[env], self.training_returns[:, env] = max_steps, 0
        self.seats[:, env] = spec.seating.draw(seed)
        self.playing[:, env] = self.seats[:, env] != NO_SEAT

    def _follow_episodes(self) -> None:
        self._is_seated = self.seats != NO_SEAT
        self._places = self._is_seated.nonzero()[1], self.seats[self._is_seated]
        self.observations.follow(self.episodes.batch, self._columns, self.seats)
