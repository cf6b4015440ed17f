"""Gives each seat of a diverse league its preferences, first to train them and then as partners."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import torch

from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.events import ByKind
from substrates_rl.leagues.diverse.adviser import BestResponse
from substrates_rl.leagues.diverse.bonuses import Tally
from substrates_rl.leagues.diverse.head import OTHERS_PREFERENCES, PREDICTS, value_of_others
from substrates_rl.leagues.diverse.preferences import PREFERENCES, Preferences
from substrates_rl.leagues.diverse.training import PartnerEpisode
from substrates_rl.leagues.hook import LeagueHook, LeagueHookSpec
from substrates_rl.leagues.partners import SwitchRule
from substrates_rl.networks.actor import Decision
from substrates_rl.networks.network import CONDITIONING
from substrates_rl.rewards.social import is_harmed
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step, WorkerRollout
from substrates_rl.specs import ArraySpec
from substrates_rl.teachers.adviser import advice_fields

TERM = "partner_preferences"


class DiverseHookSpec(LeagueHookSpec):
    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        preferences = ArraySpec((PREFERENCES,), np.dtype(np.float32))
        return {
            **super().fields,
            CONDITIONING: preferences,
            OTHERS_PREFERENCES: preferences,
            PREDICTS: ArraySpec((), np.dtype(bool)),
            **advice_fields(self.network.actions),
        }

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return _DiverseHook(self, environments, briefing)


@dataclasses.dataclass
class Switcher:
    """Follows a partner's `SwitchRule` through an episode."""

    rule: SwitchRule
    harms: int = 0
    calm_at: float = 0  # The step from which it follows its first preferences again.

    def preferences(self, step: int, is_harm: bool) -> Preferences:
        rule = self.rule
        if rule.switch_step:
            return rule.second if step >= rule.switch_step else rule.first
        self.harms += is_harm and step >= self.calm_at
        if rule.patience and self.harms >= rule.patience:
            self.harms, self.calm_at = 0, step + (rule.grudge or np.inf)
        return rule.second if step < self.calm_at else rule.first


class _DiverseHook(LeagueHook):
    def __init__(
        self, spec: LeagueHookSpec, environments: Environments, briefing: Briefing
    ) -> None:
        super().__init__(spec, environments, briefing)
        assert isinstance(self.spec.options, DiverseOptions)
        self._options, shape = self.spec.options, self.rows.shape
        self._preferences = np.zeros((*shape, PREFERENCES), np.float32)
        self._conditioning, self._others = np.zeros((2, *shape, PREFERENCES), np.float32)
        self._origins = np.zeros(shape, np.float32)  # The orientation that is given as 0.
        self._predicts = np.zeros(shape, bool)
        self._training: dict[int, PartnerEpisode] = {}  # By environment, until they are frozen.
        self._switchers: list[dict[int, Switcher]] = [{} for _ in range(shape[1])]  # By agent.
        self._current: list[dict[int, Preferences]] = [{} for _ in range(shape[1])]
        self._due = np.zeros(shape[1])  # The step at which preferences may change by themselves.
        self._tallies = [Tally() for _ in range(shape[1])]
        self._is_zap = ByKind(lambda kind: kind.name == "zap.target")
        self._adviser = BestResponse(self)

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        self._adviser.begin_rollout(rollout)
        rollout.conditioning = self._conditioning
        rollout.paid[TERM] = np.zeros(self.rows.shape)
        self._weights = self.network.layout.views(rollout.weights)
        self._features: list[np.ndarray] = []
        self._tallies = [Tally() for _ in self._tallies]

    def fill_seats(self, env: int, generator: np.random.Generator) -> None:
        view = self.view
        self._preferences[:, env] = self._origins[:, env] = self._due[env] = 0
        self._predicts[:, env] = not view.trains_partners
        self._training.pop(env, None)
        self._adviser.forget(env)
        if view.trains_partners:
            seats, preferences = self.environments.seats[:, env], self._preferences[:, env]
            self._training[env] = PartnerEpisode(self._options.style, seats, preferences, generator)
            self._redraw(env)
        else:
            super().fill_seats(env, generator)
        rules = {agent: x.conduct for agent, x in self.partners[env].items() if x.conduct}
        self._switchers[env] = {agent: Switcher(rule) for agent, rule in rules.items()}
        self._current[env] = {agent: rule.first for agent, rule in rules.items()}
        for agent, rule in rules.items():
            self._preferences[agent, env], self._origins[agent, env] = rule.first, view.origin
        self._condition(env)

    def before_step(self, step: Step) -> None:
        super().before_step(step)
        self._adviser.before_step(step)
        self._features.append(step.decision.features)
        step.fields |= {CONDITIONING: self._conditioning, OTHERS_PREFERENCES: self._others}
        step.fields[PREDICTS] = self._predicts

    def after_step(self, step: Step) -> None:
        """Pays the partners that are in training, and switches preferences."""
        episodes, batch = self.environments.episodes, self.environments.episodes.batch
        rewards = step.rewards - step.shaping  # An aid to exploration helps each seat alike.
        is_paid, is_due = np.asarray(batch.rewards.any(1)), episodes.steps >= self._due
        is_eventful = is_paid | rewards.any(0)
        is_eventful[batch.events.env] = True
        for env in self._training:
            self._tallies[env].steps += len(self.spec.roles)
        for env in (is_eventful | is_due).nonzero()[0].tolist():
            if training := self._training.get(env):
                happened = batch.rewards[env], batch.events.of(env)
                training.pay(rewards[:, env], *happened, self.view, self._tallies[env])
                if is_due[env]:
                    self._redraw(env)
                    self._condition(env)
                continue
            if is_paid[env]:
                self._adviser.answer(env, self._current[env])
            self._switch(env)
        if self._training and is_eventful.any():
            self.pay(TERM, step, rewards + step.shaping)

    def bootstrap(self, decision: Decision) -> Decision:
        added = self._value_of_others(decision.features, self._others, self.rows >= 0)
        return decision._replace(value=decision.value + added)

    def end_rollout(self) -> None:
        """Does as `bootstrap` for all of the rollout's values, in one call."""
        super().end_rollout()
        buffer, envs = self.rollout.buffer, self.rollout.envs
        fields = (buffer[name][:, :, envs] for name in (OTHERS_PREFERENCES, "has_critic"))
        buffer["value"][:, :, envs] += self._value_of_others(np.stack(self._features, 1), *fields)
        self.report.tallies.extend(self._tallies)

    @torch.inference_mode()
    def _value_of_others(
        self, features: np.ndarray, others: np.ndarray, has_critic: np.ndarray
    ) -> np.ndarray:
        inputs = map(torch.from_numpy, (features, others))
        return value_of_others(self._weights, *inputs).numpy() * has_critic

    def _redraw(self, env: int) -> None:
        steps = self._training[env].redraw(self.view, self._tallies[env])
        self._due[env] = self.environments.episodes.steps[env] + steps
        self._origins[:, env] = self.view.origin * self.environments.playing[:, env]

    def _switch(self, env: int) -> None:
        episodes, switchers = self.environments.episodes, self._switchers[env]
        step, times = int(episodes.steps[env]), []
        if switchers:
            harmed, events = is_harmed(episodes.batch.rewards[env]), episodes.batch.events.of(env)
            harmed[events.seat[self._is_zap(events) != 0]] = True
            for agent, switcher in switchers.items():
                now = switcher.preferences(step, harmed[self.environments.seats[agent, env]])
                self._preferences[agent, env] = self._current[env][agent] = now
                times.append(max(switcher.rule.switch_step, switcher.calm_at))
            self._condition(env)
        self._due[env] = min((time for time in times if time > step), default=np.inf)

    def _condition(self, env: int) -> None:
        """Updates what the seats and their critics are given."""
        self._conditioning[:, env] = preferences = self._preferences[:, env]
        self._conditioning[:, env, :1] -= self._origins[:, env, None]
        self._others[:, env] = (preferences.sum(0) - preferences) / (len(self.spec.roles) - 1)
