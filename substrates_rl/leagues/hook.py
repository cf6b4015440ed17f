"""Seats a league's partners in a worker's environments, and gives them their preferences."""

import collections
import dataclasses
from typing import NamedTuple

import numpy as np
import torch

from encoders.stacked import Weights
from substrates_rl._util.seeds import derive_seed
from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.config.league import DiverseOptions
from substrates_rl.rollout.environments import Environments, FinishedEpisode
from substrates_rl.leagues.diverse.bonuses import Tally
from substrates_rl.leagues.partners import IDLE, Conduct, Partner
from substrates_rl.leagues.pool import Meeting, PoolView
from substrates_rl.leagues.diverse.preferences import (
    Preferences,
    is_harmed,
)
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.networks.actor import Decision
from substrates_rl.networks.network import OTHERS_PREFERENCES, PREFERENCES, value_of_others
from substrates_rl.players.episodes import Episode
from substrates_rl.leagues.diverse.training import PartnerEpisode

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

    training: PartnerEpisode | None = None  # None once the partners are frozen.
    partners: list[Partner] = dataclasses.field(default_factory=list)
    preferences: dict[int, Preferences] = dataclasses.field(default_factory=dict)  # By agent.
    tempers: list[_Temper] = dataclasses.field(default_factory=list)
    adviser: int | None = None  # The pool's slot of the diverse partners, if some are seated.
    next_check: float = 0  # The next step at which a temper may change without a harm.


class LeagueRunner:
    """A partner takes the place of the agent that has its seat, which then does not learn.

    Attributes:
        rows: [agent, env]. The row of the pool's matrix that acts there, or -1 for none.
        preferences: [agent, env, preference], or None if the league has none.
        adviser_rows: As `rows`, for the network that advises each learner.
        best_responses: As `preferences`, for that network.
    """

    def __init__(self, spec: LeagueSpec, environments: Environments, view: PoolView) -> None:
        self._spec, self._environments, self._league = spec, environments, spec.build()
        shape = environments.seats.shape
        self.rows, self._is_idle = np.zeros(shape, int), np.zeros(shape, bool)
        self._preferences = np.zeros((*shape, spec.preferences), np.float32)
        self._others, self._predicts = np.zeros_like(self._preferences), np.zeros(shape, bool)
        self._told = np.zeros_like(self._preferences)
        self._origins = np.zeros(shape, np.float32)  # The orientation that is told as 0.
        self.preferences = self._told if spec.preferences else None
        self.adviser_rows, self.best_responses = np.zeros(shape, int), np.zeros_like(self._told)
        self.start_rollout(view)
        self._tables = [self._begin(column) for column in range(shape[1])]

    def start_rollout(self, view: PoolView) -> None:
        self._view, envs = view, self.rows.shape[1]
        self._meetings: list[tuple[int, Meeting]] = []
        self._tallies = [Tally() for _ in range(envs)]

    def report(self) -> LeagueReport:
        slots = {own.slot for table in self._tables for own in table.partners}
        return LeagueReport(self._meetings, self._tallies, {s for s in slots if s is not None})

    def fields(self) -> dict[str, np.ndarray]:
        """Returns what the buffer stores of the league before a step, each [agent, env, ...]."""
        fields = {"has_critic": self.rows != _NO_NETWORK}
        told = {
            PREFERENCES: self._told,
            OTHERS_PREFERENCES: self._others,
            "predicts": self._predicts,
        }
        return fields | told if self._spec.preferences else fields

    def valued(self, decision: Decision, weights: Weights) -> Decision:
        """Tells the critics the other seats' preferences. `weights` are the agents' own."""
        if not self._spec.preferences:
            return decision
        added = _added_value(weights, decision.features, self.fields())
        return decision._replace(value=decision.value + added)

    def add_values(
        self, buffer: RolloutBuffer, envs: slice, features: list[np.ndarray], weights: Weights
    ) -> None:
        """Does as `valued` for all of a rollout's values, in one call."""
        if self._spec.preferences:
            fields = {name: buffer[name][:, :, envs] for name in (OTHERS_PREFERENCES, "has_critic")}
            buffer["value"][:, :, envs] += _added_value(weights, np.stack(features, 1), fields)

    def actions(self, sampled: np.ndarray) -> np.ndarray:
        """A seat with no network has sampled uniformly, which is right for a random player."""
        return np.where(self._is_idle, 0, sampled)

    def after_step(self, rewards: np.ndarray) -> np.ndarray:
        """Pays the partners that are in training, and switches preferences. Both [agent, env]."""
        for column, table in enumerate(self._tables):
            episode = self._environments.episodes[column]
            is_eventful = bool(episode.raw_events) or episode.rewards.any()
            if training := table.training:
                self._tallies[column].steps += len(self._spec.roles)
                if is_eventful or rewards[:, column].any():
                    training.pay(rewards[:, column], self._view, self._tallies[column])
                if episode.steps >= training.redraw_step:
                    self._redraw(column, training)
                    self._tell(column, table)
            if self._view.advice and table.adviser is not None and episode.rewards.any():
                self._advise(column, table, table.adviser, episode)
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
        episode, seats = environments.episodes[column], environments.seats[:, column]
        generator = np.random.default_rng(derive_seed(episode.seed, "league"))
        self.rows[:, column] = np.where(seats < 0, _NO_NETWORK, self._spec.networks)
        self._is_idle[:, column], self._preferences[:, column] = False, 0
        self._origins[:, column], self.adviser_rows[:, column] = 0, _NO_NETWORK
        self._predicts[:, column] = not view.trains_partners
        table = _Table()
        if view.trains_partners:
            assert isinstance(options, DiverseOptions)
            preferences = self._preferences[:, column]
            table.training = PartnerEpisode(options, episode, seats, preferences, generator)
            self._redraw(column, table.training)
        else:
            agents = sorted(np.flatnonzero(seats >= 0).tolist(), key=seats.__getitem__)
            drawn = self._spec.draw(self._league, view.partners, generator)
            for agent, partner in zip(agents, drawn, strict=True):
                if partner:
                    self._seat(partner, agent, column, table)
        self._tell(column, table)
        return table

    def _seat(self, partner: Partner, agent: int, column: int, table: _Table) -> None:
        table.partners.append(partner)
        self._environments.playing[agent, column] = False
        self._is_idle[agent, column] = partner.kind == IDLE
        role, slot = self._spec.agent_roles[agent], partner.slot
        self.rows[agent, column] = _NO_NETWORK if slot is None else self._spec.row(slot, role)
        if conduct := partner.conduct:
            self._preferences[agent, column] = table.preferences[agent] = conduct.first
            self._origins[agent, column], table.adviser = self._view.origin, slot
            if conduct.switch_step or conduct.patience:
                seat = self._environments.seats[agent, column]
                table.tempers.append(_Temper(agent, seat, conduct))

    def _redraw(self, column: int, training: PartnerEpisode) -> None:
        training.redraw(self._view, self._tallies[column])
        self._origins[:, column] = self._view.origin * self._environments.playing[:, column]

    def _switch(self, column: int, table: _Table, episode: Episode) -> None:
        harmed, step = is_harmed(episode.rewards), episode.steps
        for name, seat in episode.last_events:
            harmed[seat] |= name == "zap.target"
        for own in table.tempers:
            now = own.preferences(step, harmed[own.seat])
            self._preferences[own.agent, column] = table.preferences[own.agent] = now
        times = [max(own.conduct.switch_step, own.calm_at) for own in table.tempers]
        table.next_check = min((time for time in times if time > step), default=np.inf)
        self._tell(column, table)

    def _tell(self, column: int, table: _Table) -> None:
        """Updates what the seats and their critics are told."""
        self._told[:, column] = own = self._preferences[:, column]
        self._told[:, column, :1] -= self._origins[:, column, None]
        self._others[:, column] = (own.sum(0) - own) / (len(self._spec.roles) - 1)

    def _advise(self, column: int, table: _Table, slot: int, episode: Episode) -> None:
        """Advises each learner that was just paid to answer the partners who were paid with it.

        Advice that followed a partner's hidden changes would teach the learner to act at random.
        """
        environments, view = self._environments, self._view
        is_paid = episode.rewards[environments.seats[:, column]] != 0
        met = [own for agent, own in table.preferences.items() if is_paid[agent]]
        if not met:
            return
        [(commonest, _)] = collections.Counter(met).most_common(1)
        for agent in np.flatnonzero(is_paid & environments.playing[:, column]).tolist():
            self.adviser_rows[agent, column] = self._spec.row(slot, self._spec.agent_roles[agent])
            self.best_responses[agent, column] = view.best_responses.get(commonest, commonest)
            self.best_responses[agent, column, 0] -= view.origin


@torch.inference_mode()
def _added_value(
    weights: Weights, features: np.ndarray, fields: dict[str, np.ndarray]
) -> np.ndarray:
    inputs = map(torch.from_numpy, (features, fields[OTHERS_PREFERENCES]))
    return value_of_others(weights, *inputs).numpy() * fields["has_critic"]
