"""Seats a league's partners in a worker's environments."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch

from scenarios.spec import NOOP, RANDOM
from substrates_rl._util.seeds import derive_seed
from substrates_rl.leagues.partners import IDLE, Partner
from substrates_rl.leagues.pool import LEAGUE, LeagueReport, Meeting, PoolView
from substrates_rl.leagues.spec import WEIGHTS, LeagueSpec
from substrates_rl.networks.actor import RoutedActor
from substrates_rl.networks.network import Network
from substrates_rl.rollout.environments import Environments, FinishedEpisode
from substrates_rl.rollout.hooks import Briefing, Hook, Step, WorkerRollout
from substrates_rl.specs import ArraySpec

NO_NETWORK = -1


class LeagueHookSpec(NamedTuple):
    league: LeagueSpec
    network: Network

    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        return {"has_critic": ArraySpec((), np.dtype(bool))}

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return LeagueHook(self, environments, briefing)


class LeagueHook(Hook):
    """A frozen network acts in the same call as the learners, from its row of the pool's matrix.

    Attributes:
        rows: [agent, env]. The row that acts there, or NO_NETWORK.
        partners: Each environment's partners, by the agent whose seat they have.
    """

    def __init__(
        self, spec: LeagueHookSpec, environments: Environments, briefing: Briefing
    ) -> None:
        super().__init__(environments, briefing)
        self.spec, self.network, self._league = spec.league, spec.network, spec.league.build()
        self.pool = torch.from_numpy(briefing.news[WEIGHTS][WEIGHTS])
        self.rows = np.zeros(environments.seats.shape, int)
        self.partners: list[dict[int, Partner]] = [{} for _ in environments.episodes.numbers]
        self._actor: RoutedActor | None = None

    @property
    def view(self) -> PoolView:
        return self.briefing.news[LEAGUE]

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        rollout.actor = self._actor = RoutedActor(self.network, self.pool, self.briefing.behaviour)
        self._actor.route(self.rows)
        rollout.reports[LEAGUE] = self.report = LeagueReport([], [], set())

    def begin_episodes(self, envs: list[int]) -> None:
        for env in envs:
            seats, self.partners[env] = self.environments.seats[:, env], {}
            self.rows[:, env] = np.where(seats < 0, NO_NETWORK, self.spec.networks)
            seed = derive_seed(self.environments.episodes.seeds[env], "league")
            self.fill_seats(env, np.random.default_rng(seed))
        if self._actor:
            self._actor.route(self.rows)

    def fill_seats(self, env: int, generator: np.random.Generator) -> None:
        seats = self.environments.seats[:, env]
        agents = sorted(np.flatnonzero(seats >= 0).tolist(), key=seats.__getitem__)
        drawn = self.spec.draw(self._league, self.view.partners, generator)
        self.partners[env] = {
            a: partner for a, partner in zip(agents, drawn, strict=True) if partner
        }
        for agent, partner in self.partners[env].items():
            if partner.slot is None:
                self.environments.hand_over(agent, env, NOOP if partner.kind == IDLE else RANDOM)
                self.rows[agent, env] = NO_NETWORK
            else:
                self.environments.hand_over(agent, env)
                self.rows[agent, env] = self.spec.row(partner.slot, self.spec.agent_roles[agent])

    def before_step(self, step: Step) -> None:
        step.fields["has_critic"] = self.rows != NO_NETWORK

    def end_episodes(self, finished: Mapping[int, FinishedEpisode]) -> None:
        for env, episode in finished.items():
            names = tuple(dict.fromkeys(partner.name for partner in self.partners[env].values()))
            returns = episode.returns[~np.isnan(episode.returns)]
            meeting = Meeting(names, len(returns), episode.steps, float(returns.mean()))
            self.report.meetings.append((episode.env, meeting))

    def end_rollout(self) -> None:
        slots = {partner.slot for seated in self.partners for partner in seated.values()}
        self.report.in_play.update(slot for slot in slots if slot is not None)
