"""Shows a league's learners what the best response to their partner would do in their place."""

import collections
from collections.abc import Mapping

import numpy as np

from substrates_rl.config.league import DiverseOptions
from substrates_rl.config.schedule import Schedule
from substrates_rl.leagues.diverse.preferences import PREFERENCES, Preferences
from substrates_rl.leagues.hook import NO_NETWORK, LeagueHook
from substrates_rl.networks.actor import RoutedActor
from substrates_rl.rollout.hooks import Step, WorkerRollout
from substrates_rl.teachers.adviser import NetworkAdviser


class BestResponse(NetworkAdviser):
    """Runs the diverse partners' network on the learners' episodes, with a memory of its own."""

    def __init__(self, league: LeagueHook) -> None:
        super().__init__(league.network, league.environments, league.briefing)
        options, seats = league.spec.options, league.rows.shape
        assert isinstance(options, DiverseOptions)
        final = options.advice and options.final_advice
        self.schedule = Schedule(options.advice, final, end=0.9, hold=7 / 9)
        self._league = league
        self._rows = np.full(seats, NO_NETWORK)
        self._responses = np.zeros((*seats, PREFERENCES), np.float32)

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        league = self._league
        self._routed: np.ndarray = np.zeros(0, int)
        is_needed = self.weight and not league.view.trains_partners
        self._actor = RoutedActor(league.network, league.pool) if is_needed else None

    def forget(self, env: int) -> None:
        self._rows[:, env] = NO_NETWORK

    def answer(self, env: int, preferences: Mapping[int, Preferences]) -> None:
        """Advises each learner that was just paid to answer the partners who were paid with it.

        Advice that followed a partner's hidden changes would teach the learner to act at random.
        """
        league, environments = self._league, self.environments
        is_paid = environments.episodes.batch.rewards[env, environments.seats[:, env]] != 0
        met = {agent: x for agent, x in preferences.items() if is_paid[agent]}
        if not (self._actor and met):
            return
        [(commonest, _)] = collections.Counter(met.values()).most_common(1)
        slot = league.partners[env][next(iter(met))].slot or 0
        for agent in np.flatnonzero(is_paid & environments.playing[:, env]).tolist():
            self._rows[agent, env] = league.spec.row(slot, league.spec.agent_roles[agent])
            self._responses[agent, env] = league.view.best_responses.get(commonest, commonest)
            self._responses[agent, env, 0] -= league.view.origin

    def advise(self, step: Step) -> np.ndarray | float:
        if not self._actor or self._rows.max() < 0:
            for leaf in self._state:  # As the actor does for seats without a row.
                leaf.fill(0)
            return 0.0
        if not np.array_equal(self._rows, self._routed):
            self._routed = self._rows.copy()
            self._actor.route(self._rows)
        return self._policy(self._actor, step, self._responses) * (self._rows >= 0)[..., None]
