"""Seats a league's partners in a worker's environments, and gives them their preferences."""

import dataclasses
from typing import NamedTuple

import numpy as np
import torch

from encoders.stacked import Weights
from substrates_rl._util.seeds import derive_seed
from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.events import event_kinds, event_name
from substrates_rl.envs.vector import Environments, FinishedEpisode
from substrates_rl.leagues.bonuses import Bonuses, SeatStep, Tally
from substrates_rl.leagues.partners import IDLE, Conduct, Partner
from substrates_rl.leagues.pool import Meeting, PoolView
from substrates_rl.leagues.preferences import draw_preferences, is_harmed, name_of, others_rewards
from substrates_rl.leagues.spec import LeagueSpec
from substrates_rl.networks.actor import Decision
from substrates_rl.networks.network import OTHERS_PREFERENCES, PREFERENCES, value_of_others
from substrates_rl.players.episode import Episode

_NO_NETWORK = -1
# Partners in training change their preferences this often, so that each rollout has new ones.
_REDRAW_STEPS = 200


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
    bonuses: Bonuses | None  # None unless the episode trains partners.
    tempers: list[_Temper]
    generator: np.random.Generator
    next_check: float = 0  # The next step at which a temper may change without a harm.
    # By agent, the name of each partner in training's preferences.
    names: dict[int, str] = dataclasses.field(default_factory=dict)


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
        self._others, self._predicts = np.zeros_like(self._preferences), np.zeros(shape, bool)
        self._told = np.zeros_like(self._preferences)
        self._origins = np.zeros(shape, np.float32)  # The orientation that is told as 0.
        self.preferences = self._told if spec.preferences else None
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
        with torch.inference_mode():
            inputs = map(torch.from_numpy, (decision.features, self._others))
            added = value_of_others(weights, *inputs).numpy()
        return decision._replace(value=decision.value + added * self.fields()["has_critic"])

    def actions(self, sampled: np.ndarray) -> np.ndarray:
        """A seat with no network has sampled uniformly, which is right for a random player."""
        return np.where(self._is_idle, 0, sampled)

    def after_step(self, rewards: np.ndarray) -> np.ndarray:
        """Pays the partners that are in training, and switches preferences. Both [agent, env]."""
        for column, table in enumerate(self._tables):
            episode = self._environments.episodes[column]
            is_eventful = bool(episode.raw_events) or episode.rewards.any()
            if table.bonuses:
                tally = self._tallies[column]
                tally.steps += len(self._spec.roles)
                for name in table.names.values():
                    tally.held[name] += 1
                if is_eventful or rewards[:, column].any():
                    self._pay(column, table.bonuses, episode, rewards[:, column])
                if episode.steps >= table.next_check:
                    self._redraw(column, table, episode.steps)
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
        self._origins[:, column] = 0
        table, conducts = _Table([], None, [], generator), dict[int, Conduct]()
        self._predicts[:, column] = not view.trains_partners
        if view.trains_partners:
            assert isinstance(options, DiverseOptions)
            table.bonuses = Bonuses(options)
            self._redraw(column, table, 0)
        else:
            drawn = self._spec.draw(self._league, view.partners, generator)
            for agent, partner in zip(agents, drawn, strict=True):
                if partner:
                    self._seat(partner, agent, column)
                    table.partners.append(partner)
                    conducts |= {agent: partner.conduct} if partner.conduct else {}
        for agent, conduct in conducts.items():
            self._preferences[agent, column] = conduct.first
            self._origins[agent, column] = view.origin
            if conduct.switch_step or conduct.patience:
                table.tempers.append(_Temper(agent, seats[agent], conduct))
        self._update_others(column)
        return table

    def _seat(self, partner: Partner, agent: int, column: int) -> None:
        self._environments.playing[agent, column] = False
        self._is_idle[agent, column] = partner.kind == IDLE
        role, slot = self._spec.agent_roles[agent], partner.slot
        self.rows[agent, column] = _NO_NETWORK if slot is None else self._spec.row(slot, role)

    def _redraw(self, column: int, table: _Table, step: int) -> None:
        view, options, generator = self._view, self._spec.options, table.generator
        assert isinstance(options, DiverseOptions)
        table.next_check = step + _REDRAW_STEPS * generator.uniform(0.5, 1.5)
        for agent in np.flatnonzero(self._environments.playing[:, column]).tolist():
            drawn = draw_preferences(view.kinds, options, generator)
            table.names[agent] = name_of(drawn, view.kinds)
            self._preferences[agent, column] = view.maturity * np.array(drawn)
            self._preferences[agent, column, 0] += (1 - view.maturity) * view.origin
            self._origins[agent, column] = view.origin
        self._update_others(column)

    def _pay(self, column: int, bonuses: Bonuses, episode: Episode, rewards: np.ndarray) -> None:
        """Changes one environment's `rewards` [agent] to those that the preferences give."""
        environments, preferences = self._environments, self._preferences[:, column]
        seats, playing = environments.seats[:, column], environments.playing[:, column]
        tally, view = self._tallies[column], self._view
        kinds: dict[int, list[str]] = {s: [] for s in episode.rewards.nonzero()[0].tolist()}
        if kinds or rewards.any():
            own, angles = episode.rewards[seats[playing]], np.pi / 2 * preferences[:, 0]
            tally.rewards += int(np.count_nonzero(own))
            tally.magnitude += float(np.abs(own).sum())
            tally.is_zero_sum &= bool(abs(episode.rewards.sum()) < 1e-6)
            others = others_rewards(episode.rewards)[seats] * playing
            for agent, name in self._tables[column].names.items():
                tally.given[name] += float(others[agent])
            rewards[:] = np.cos(angles) * rewards + np.sin(angles) * others
        for kind, seat in event_kinds(episode.raw_events):
            kinds.setdefault(seat, []).append(kind)
        for agent, seat in enumerate(seats.tolist()):
            if seat in kinds:
                likings = dict(zip(view.kinds, preferences[agent, 1:].tolist(), strict=False))
                events = [(event_name(kind), likings.get(kind, 0.0)) for kind in kinds[seat]]
                angle = float(preferences[agent, 0])
                step = SeatStep(seat, events, bool(episode.rewards[seat]), angle)
                rewards[agent] += bonuses.pay(step, view.prices, view.maturity)
                tally.kinds.update(kinds[seat])
                tally.liked += sum(liking > 0 for _, liking in events)
                tally.disliked += sum(liking < 0 for _, liking in events)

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
        self._told[:, column] = own = self._preferences[:, column]
        self._told[:, column, :1] -= self._origins[:, column, None]
        self._others[:, column] = (own.sum(0) - own) / (len(self._spec.roles) - 1)
