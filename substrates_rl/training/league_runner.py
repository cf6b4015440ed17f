"""Seats a league's partners in a worker's environments, and gives them their preferences."""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.events import event_kinds
from substrates_rl.envs.vector import Environments, FinishedEpisode
from substrates_rl.leagues.partners import IDLE, Conduct, Partner
from substrates_rl.leagues.pool import Meeting, PoolView
from substrates_rl.leagues.preferences import Tally, draw_conduct, is_harmed, others_rewards
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.networks.network import OTHERS_PREFERENCES, PREFERENCES
from substrates_rl.players.episode import Episode

_NO_NETWORK = -1


class LeagueReport(NamedTuple):
    """One worker's part of a rollout."""

    meetings: list[tuple[int, Meeting]]  # With their environments.
    tallies: list[Tally]  # [env]
    in_play: set[int]  # The pool's slots that running episodes use.


@dataclasses.dataclass
class _Temper:
    """Follows one seat's `Conduct` through an episode."""

    agent: int
    seat: int
    conduct: Conduct
    harms: int = 0
    calm_at: float = 0  # The step from which it follows its first preferences again.

    def preferences(self, step: int, is_harm: bool) -> tuple[float, ...]:
        conduct = self.conduct
        if conduct.switch_step:
            return conduct.second if step >= conduct.switch_step else conduct.first
        self.harms += is_harm and step >= self.calm_at
        if self.harms >= conduct.patience:
            self.harms, self.calm_at = 0, step + (conduct.grudge or np.inf)
        return conduct.second if step < self.calm_at else conduct.first


@dataclasses.dataclass
class _Table:
    """One environment's episode."""

    partners: list[Partner]
    trains_partners: bool
    tempers: list[_Temper]
    next_check: float = 0  # The next step at which a temper may change without a harm.


class LeagueRunner:
    """A partner takes the place of the agent that has its seat, which then does not learn.

    Attributes:
        rows: [agent, env]. The row of the pool's matrix that acts there, or -1 for none.
        preferences: [agent, env, preference], or None if the league has none.
    """

    def __init__(self, spec: LeagueSpec, environments: Environments, view: PoolView) -> None:
        self._spec, self._environments, self._league = spec, environments, spec.build()
        shape = environments.seats.shape
        self.rows, self._is_idle = np.zeros(shape, int), np.zeros(shape, bool)
        self._preferences = np.zeros((*shape, spec.preferences), np.float32)
        self._others = np.zeros_like(self._preferences)
        self.preferences = self._preferences if spec.preferences else None
        self.start_rollout(view)
        self._tables = [self._begin(column) for column in range(shape[1])]

    def start_rollout(self, view: PoolView) -> None:
        self._view, envs = view, self.rows.shape[1]
        self._meetings: list[tuple[int, Meeting]] = []
        self._sums = np.zeros((envs, 3))  # As in `Tally`.
        self._counts = [collections.Counter[str]() for _ in range(envs)]

    def report(self) -> LeagueReport:
        sums = zip(self._sums.tolist(), self._counts, strict=True)
        slots = {own.slot for table in self._tables for own in table.partners}
        tallies = [Tally(int(steps), int(n), size, counts) for (steps, n, size), counts in sums]
        return LeagueReport(self._meetings, tallies, {s for s in slots if s is not None})

    def fields(self) -> dict[str, np.ndarray]:
        """Returns what the buffer stores of the league before a step, each [agent, env, ...]."""
        fields = {"has_critic": self.rows != _NO_NETWORK}
        told = {PREFERENCES: self._preferences, OTHERS_PREFERENCES: self._others}
        return fields | told if self._spec.preferences else fields

    def actions(self, sampled: np.ndarray) -> np.ndarray:
        """A seat with no network has sampled uniformly, which is right for a random player."""
        return np.where(self._is_idle, 0, sampled)

    def after_step(self, rewards: np.ndarray) -> np.ndarray:
        """Pays the partners that are in training, and switches preferences. Both [agent, env]."""
        for column, table in enumerate(self._tables):
            episode = self._environments.episodes[column]
            is_eventful = bool(episode.raw_events) or episode.rewards.any()
            if table.trains_partners:
                self._sums[column, 0] += len(self._spec.roles)
                if is_eventful or rewards[:, column].any():
                    self._pay(column, episode, rewards[:, column])
            if table.tempers and (is_eventful or episode.steps >= table.next_check):
                self._switch(column, table, episode)
        return rewards

    def restart(self, ended: np.ndarray, episodes: list[FinishedEpisode]) -> None:
        """Records the episodes from `Environments.restart`, and seats the new ones."""
        for column, episode in zip(np.flatnonzero(ended).tolist(), episodes, strict=True):
            names = tuple(dict.fromkeys(own.name for own in self._tables[column].partners))
            returns = episode.returns[~np.isnan(episode.returns)]
            meeting = Meeting(names, len(returns), episode.steps, float(returns.mean()))
            self._meetings.append((episode.env, meeting))
            self._tables[column] = self._begin(column)

    def _begin(self, column: int) -> _Table:
        environments, view, options = self._environments, self._view, self._spec.options
        seed = derive_seed(environments.episodes[column].seed, "league")
        generator, seats = np.random.default_rng(seed), environments.seats[:, column]
        agents = sorted(
            np.flatnonzero(environments.playing[:, column]).tolist(), key=seats.__getitem__
        )
        self.rows[:, column] = np.where(seats < 0, _NO_NETWORK, self._spec.networks)
        self._is_idle[:, column], self._preferences[:, column] = False, 0
        table, conducts = _Table([], view.trains_partners, []), {}
        if view.trains_partners:
            assert isinstance(options, DiverseOptions)
            conducts = {agent: draw_conduct(view.kinds, options, generator) for agent in agents}
        else:
            drawn = self._spec.draw(self._league, view.partners, generator)
            for agent, partner in zip(agents, drawn, strict=True):
                if partner:
                    self._seat(partner, agent, column)
                    table.partners.append(partner)
                    conducts |= {agent: partner.conduct} if partner.conduct else {}
        for agent, conduct in conducts.items():
            self._preferences[agent, column] = conduct.first
            if conduct.switch_step or conduct.patience:
                table.tempers.append(_Temper(agent, seats[agent], conduct))
        self._update_others(column)
        return table

    def _seat(self, partner: Partner, agent: int, column: int) -> None:
        self._environments.playing[agent, column] = False
        self._is_idle[agent, column] = partner.kind == IDLE
        role, slot = self._spec.agent_roles[agent], partner.slot
        self.rows[agent, column] = _NO_NETWORK if slot is None else self._spec.row(slot, role)

    def _pay(self, column: int, episode: Episode, rewards: np.ndarray) -> None:
        """Changes one environment's `rewards` [agent] to those that the preferences give."""
        environments, preferences = self._environments, self._preferences[:, column]
        seats, playing = environments.seats[:, column], environments.playing[:, column]
        own = episode.rewards[seats[playing]]
        self._sums[column, 1:] += np.count_nonzero(own), np.abs(own).sum()
        angles = np.pi / 2 * preferences[:, 0]
        others = others_rewards(episode.rewards)[seats] * playing
        rewards[:] = np.cos(angles) * rewards + np.sin(angles) * others
        agents = dict(zip(seats.tolist(), range(len(seats)), strict=True))
        for kind, seat in event_kinds(episode.raw_events):
            if (agent := agents.get(seat)) is not None:
                self._counts[column][kind] += 1
                if bonus := self._view.bonuses.get(kind):
                    rewards[agent] += bonus.base + bonus.taste * preferences[agent, bonus.element]

    def _switch(self, column: int, table: _Table, episode: Episode) -> None:
        harmed, step = is_harmed(episode.rewards), episode.steps
        for name, seat in episode.last_events:
            harmed[seat] |= name == "zap.target"
        for own in table.tempers:
            self._preferences[own.agent, column] = own.preferences(step, harmed[own.seat])
        times = [max(own.conduct.switch_step, own.calm_at) for own in table.tempers]
        table.next_check = min((time for time in times if time > step), default=np.inf)
        self._update_others(column)

    def _update_others(self, column: int) -> None:
        own = self._preferences[:, column]
        self._others[:, column] = (own.sum(0) - own) / (len(self._spec.roles) - 1)
