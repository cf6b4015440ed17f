"""A batch of training environments, addressed by agent rather than by seat."""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.engine.level import Level, Outcome
from substrates_rl.engine.substrate import Substrate
from substrates_rl.players.episodes import Episode, Players
from substrates_rl.players.match import Match
from substrates_rl.players.measures import Values
from substrates_rl.players.seating import NO_AGENT, NO_SEAT, Seating
from substrates_rl.runtime.heartbeat import beat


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
    limit: TimeLimit | None = None
    early: Substrate | None = None  # The variant that is played early in training.


class Environments:
    """Steps several episodes together. Each depends only on (seed, environment, episode count).

    An agent that sits an episode out is shown another seat's view, and its action is dropped.

    Attributes:
        seats: [agent, env]. Each agent's seat, or NO_SEAT.
        playing: [agent, env]. Whether it has a seat, and learns. A league clears it where a partner
            takes the agent's place.
        actions: [env, seat], of the last step, with the co-players' too.
        observations: [agent, env], filled by `observe`.
        is_early: Whether new episodes are of the spec's early variant.
    """

    def __init__(
        self,
        spec: EnvironmentSpec,
        envs: Sequence[int],
        episodes_started: Sequence[int],
        is_early: bool = False,
    ) -> None:
        """Starts an episode in each of `envs`, which have played `episodes_started` before."""
        self._spec, self._envs, self.is_early = spec, envs, is_early
        self._episodes_started = list(episodes_started)
        seating = spec.seating
        self._actions = np.zeros((len(envs), len(seating.roles) + 1), int)  # The last is NO_SEAT's.
        self.actions = self._actions[:, :-1]
        self.seats = np.zeros((seating.agents, len(envs)), int)
        self.observations = ObservationBatch(spec.adapter, self.seats.shape, spec.as_tiles)
        self._matches = [spec.match.with_own_policies() if env else spec.match for env in envs]
        self._co_players: dict[int, Players] = {}
        self._batches = spec.match.seat_batches()  # Runs' agents, in all these environments.
        self.episodes: list[Episode] = []
        self.levels: list[Level] = []  # At the sprite size that the agents see.
        self.playing = np.zeros(self.seats.shape, bool)
        self._columns = np.arange(len(envs))
        for column, env in enumerate(envs):
            self._begin(column, spec.limit.first(env) if spec.limit else math.inf)

    def agents_by_seat(self, column: int) -> np.ndarray:
        """Returns the agent in each seat of one environment, or NO_AGENT if it does not learn."""
        agents, playing = np.full(self.actions.shape[1], NO_AGENT), self.playing[:, column]
        agents[self.seats[playing, column]] = np.flatnonzero(playing)
        return agents

    def by_agent(self, by_seat: Sequence[np.ndarray | list[float]]) -> np.ndarray:
        """Maps [env, seat] to [agent, env], with 0 for agents that sit out."""
        return np.array(by_seat)[self._columns, self.seats] * (self.seats != NO_SEAT)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Takes actions [agent, env], and returns rewards [agent, env] and each `Outcome` [env]."""
        self._actions[self._columns, self.seats] = actions
        for batch in self._batches.values():
            batch()
        for column, episode in enumerate(self.episodes):
            self._co_players[column]()
            episode.step()
        rewards = self.by_agent([episode.rewards for episode in self.episodes])
        return rewards, np.array([episode.outcome for episode in self.episodes])

    def observe(self) -> None:
        """Fills `observations`. An episode that has ended shows its last frame until `restart`."""
        self.observations.write_levels(self.levels, self._columns, self.seats)

    def restart(self, outcomes: np.ndarray) -> list[FinishedEpisode]:
        """Replaces the episodes whose outcome is not RUNNING, and returns their results."""
        finished, limit = [], self._spec.limit
        for batch in self._batches.values():
            batch.drop_ended()
        for column in np.flatnonzero(outcomes != Outcome.RUNNING).tolist():
            finished.append(self._result(column))
            # The old level is freed before the new one is built, to keep the peak memory down.
            del self.episodes[column], self.levels[column], self._co_players[column]
            self._begin(column, limit.steps if limit else math.inf)
        self.observations.keep_looks(self.levels)
        return finished

    def close(self) -> None:
        """Closes the co-players' policies."""
        for match in self._matches:
            match.close()

    def _result(self, column: int) -> FinishedEpisode:
        episode, own = self.episodes[column], self.seats[self.playing[:, column], column].tolist()
        returns = np.where(self.playing[:, column], episode.returns[self.seats[:, column]], np.nan)
        events: dict[str, float] = collections.defaultdict(float)
        for (name, seat), count in episode.event_counts.items():
            if seat is None or seat in own:
                events[name] += count if seat is None else count / len(own)
        env, measured = self._envs[column], self._spec.match.measure(episode)
        return FinishedEpisode(env, episode.steps, returns, dict(events), returns, *measured)

    def _begin(self, column: int, max_steps: float) -> None:
        spec = self._spec
        seed = derive_seed(spec.seed, "train", self._envs[column], self._episodes_started[column])
        self._episodes_started[column] += 1
        beat()
        sizes = [spec.adapter.engine_sprite_size]
        [episode], _, self._co_players[column] = self._matches[column].start(
            [seed], sizes, spec.read_events, self._batches, spec.early if self.is_early else None
        )
        self.actions[column] = 0
        episode.actions, episode.max_steps = self.actions[column], max_steps
        self.episodes.insert(column, episode)
        self.levels.insert(column, episode.levels[sizes[0]])
        self.seats[:, column] = spec.seating.draw(seed)
        self.playing[:, column] = self.seats[:, column] != NO_SEAT
