"""Builds a config's reward terms, and applies them in order to a worker's environments."""

import dataclasses
import inspect
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np

from substrates_rl import plugins
from substrates_rl.config.reward_list import term_name
from substrates_rl.config.schedule import Moment, Schedule, fading
from substrates_rl.config.settings import Settings, setting
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.rewards.events import EventBonus, check_names
from substrates_rl.rewards.exploration import Approach, Novelty, Roaming, Stock
from substrates_rl.rewards.social import InequityAversion, Prosocial, Reciprocity
from substrates_rl.rewards.term import BatchedReward, Reward, Transitions
from substrates_rl.rewards.users import OneByOne, UsersTerm
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step, WorkerRollout
from substrates_rl.specs import ArraySpec

REWARDS: dict[str, type[Reward]] = {
    "prosocial": Prosocial,
    "inequity_aversion": InequityAversion,
    "reciprocity": Reciprocity,
    "event_bonus": EventBonus,
    "novelty": Novelty,
    "roaming": Roaming,
    "approach": Approach,
    "stock": Stock,
}


class _Fading(Settings):
    table: ClassVar[str] = "reward_options"

    until: Moment | None = setting(None, "when the term has faded; left out, it never does")
    final_weight: float = setting(0.0, "the share of it that is left then", ge=0, le=1)


def canonical_term(name: str) -> str:
    """A built-in name may end in a number, so that a list can hold it twice."""
    number = "" if plugins.is_reference(name) else re.findall(r"(?:_\d+)?$", name.strip())[0]
    return plugins.canonical_name("reward", name.strip().removesuffix(number), REWARDS) + number


@dataclasses.dataclass(frozen=True)
class TermSpec:
    reference: str
    options: Mapping[str, Any]
    agents: int

    def __reduce__(self) -> tuple[Any, ...]:
        return plugins.reduced(
            TermSpec, (self.reference, self.options, self.agents), self.reference
        )

    @property
    def name(self) -> str:
        return term_name(self.reference)

    @property
    def schedule(self) -> Schedule | None:
        given = _Fading(**self._fading_options())
        if given.final_weight and not given.until:
            raise InputError(f"the final_weight of {self.name} has no effect without `until`.")
        return fading(1, given.final_weight, given.until) if given.until else None

    def build(self) -> BatchedReward:
        reward = self._build_one()
        if (
            not isinstance(reward, BatchedReward)
            or type(reward).__call__ is not BatchedReward.__call__
        ):
            return UsersTerm(OneByOne(reward, self._build_one), self.reference)
        return UsersTerm(reward, self.reference) if plugins.is_reference(self.reference) else reward

    def check(self, substrate: Substrate) -> None:
        """Raises an `InputError` if it needs an event or an observation that is not there."""
        term, specs = self.build(), substrate.observation_specs
        check_names(term.patterns, substrate)
        _ = self.schedule
        for key in (key for key in plugins.observed_by(term) if key not in specs):
            raise unknown_name(f"observation for {self.reference}:", key, specs)
        if not isinstance(term, UsersTerm):
            term.allocate(1, 1)
            term.restart([0], {key: np.zeros((1, 1, *specs[key].shape)) for key in term.observe})

    def _kind(self) -> Any:
        if plugins.is_reference(self.reference):
            return plugins.load_reference(self.reference)
        return REWARDS[re.sub(r"_\d+$", "", self.reference)]

    def _fading_options(self) -> dict[str, Any]:
        """A user's class keeps an option of one of these names, if it can take one."""
        taken = inspect.signature(kind).parameters if callable(kind := self._kind()) else {}
        is_batched = isinstance(kind, type) and issubclass(kind, BatchedReward)
        if any(x.kind is x.VAR_KEYWORD for x in taken.values()) and not is_batched:
            return {}
        return {k: x for k, x in self.options.items() if k in _Fading.model_fields.keys() - taken}

    def _build_one(self) -> Reward:
        fades = self._fading_options()
        options = {k: x for k, x in self.options.items() if k not in fades}
        kinds = {self.reference: self._kind()}
        return plugins.build(self.reference, kinds, Reward, {"agents": self.agents}, options)


@dataclasses.dataclass(frozen=True)
class RewardsSpec:
    terms: Sequence[TermSpec]
    fields: ClassVar[Mapping[str, ArraySpec]] = {}

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return _Rewards(self.terms, environments, briefing)


class _Rewards(Hook):
    def __init__(
        self, specs: Sequence[TermSpec], environments: Environments, briefing: Briefing
    ) -> None:
        super().__init__(environments, briefing)
        self._terms = [(spec.name, spec.build(), spec.schedule) for spec in specs]
        for _, term, _ in self._terms:
            term.allocate(*environments.episodes.actions.shape)

    def begin_rollout(self, rollout: WorkerRollout) -> None:
        super().begin_rollout(rollout)
        progress = self.briefing.progress
        self._weights = [schedule.at(progress) if schedule else 1 for *_, schedule in self._terms]
        rollout.paid |= {name: np.zeros(self.environments.seats.shape) for name, *_ in self._terms}

    def begin_episodes(self, envs: list[int]) -> None:
        self._agents: np.ndarray | None = None  # Later hooks may still hand seats over.
        for _, term, _ in self._terms:
            term.restart(envs, self._observations(term))

    def after_step(self, step: Step) -> None:
        episodes, share = self.environments.episodes, self.briefing.progress.share
        if self._agents is None:
            self._agents = self.environments.agents_by_seat()
        rewards, events = episodes.batch.rewards, episodes.batch.events
        for (name, term, schedule), weight in zip(self._terms, self._weights, strict=True):
            if not weight:
                continue
            situation = episodes.actions, events, self._observations(term), self._agents
            changed = term.apply(Transitions(rewards, *situation, episodes.steps, share))
            if changed is not rewards:
                rewards = changed if weight == 1 else rewards + weight * (changed - rewards)
                by_agent = self.environments.by_agent(rewards)
                if schedule:
                    step.shaping = step.shaping + (by_agent - step.rewards)
                self.pay(name, step, by_agent)

    def _observations(self, term: Reward) -> dict[str, np.ndarray]:
        batch = self.environments.episodes.batch
        return {key: batch.observe(key) for key in plugins.observed_by(term)}
