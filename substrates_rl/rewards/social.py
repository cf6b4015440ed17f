"""Training rewards: the interface, and the built-in ones. Evaluation scores never use them."""

import collections
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from substrates_rl._util.nesting import flattened
from substrates_rl.engine.events import Event
from substrates_rl.errors import InputError
from substrates_rl.leagues.diverse.preferences import is_harmed, others_rewards

PerAgent = float | Sequence[float]


@dataclasses.dataclass(frozen=True, slots=True)
class Transition:
    """One step of one environment. The seat axis includes the co-players' seats.

    Attributes:
        rewards: The substrate's rewards, [seat].
        actions: The actions taken, [seat].
        events: The step's events, as (name, seat) pairs. The seat is None if no player is named.
        observations: The keys in `Reward.observe`, after the step, each [seat, ...].
        agents: The index of the agent in each seat, or -1 for a co-player, [seat].
        share_done: The share of the run's budget that was used before this rollout.
    """

    rewards: np.ndarray
    actions: np.ndarray
    events: Sequence[Event]
    observations: Mapping[str, np.ndarray]
    agents: np.ndarray
    share_done: float = 0.0

    def count(self, event: str) -> np.ndarray:
        """Counts each seat's occurrences of an event in this step.

        Args:
            event: The event's name as in the metrics, such as "zap.source".

        Returns:
            The counts, [seat]. Events that name no player are not counted.
        """
        seats = [seat for name, seat in self.events if name == event and seat is not None]
        return np.bincount(seats, minlength=len(self.rewards))


class Reward:
    """Base class for training rewards, which replace the substrate's rewards in learning.

    A reward is built as `Reward(agents, **options)`, once for each environment.

    Args:
        agents: The number of agents in the population. It is kept as `self.agents`.

    Attributes:
        observe: The observation keys to put in `Transition.observations`. Privileged keys are
            allowed, and are recorded with the run.
    """

    observe: Sequence[str] = ()

    def __init__(self, agents: int) -> None:
        self.agents = agents

    def per_agent(self, value: PerAgent) -> np.ndarray:
        """Broadcasts an option to one value for each agent.

        Args:
            value: One number for all agents, or one for each.

        Returns:
            A read-only array [agent]. Index it with `step.agents` to get each seat's value.

        Raises:
            InputError: If `value` is a sequence whose length is not the number of agents.
        """
        values = np.array(value, float)
        if values.shape not in ((), (self.agents,)):
            raise InputError(
                f"give one number, or one for each of {self.agents} agents, not {value}."
            )
        return np.broadcast_to(values, self.agents)

    def reset(self) -> None:
        """Starts an episode. Override it to initialise per-episode state."""

    def __call__(self, step: Transition) -> np.ndarray:
        """Computes the training rewards for one step.

        Args:
            step: The step just taken.

        Returns:
            A finite reward for each seat, [seat]. Those of co-players are ignored.
        """
        raise NotImplementedError


class Prosocial(Reward):
    """Mixes each seat's reward with the mean reward: (1 - mix) × own + mix × mean.

    A `mix` of 0 is selfish, and 1 is collective. With `among="earners"`, only the seats with a
    nonzero reward in this step share. In a matrix game those are the two players who interacted,
    so the others' rewards do not blur their credit assignment.
    """

    def __init__(self, agents: int, mix: PerAgent = 1.0, among: str = "all") -> None:
        super().__init__(agents)
        self._mix, self._among = self.per_agent(mix), str(among).strip().lower()
        if not ((self._mix >= 0) & (self._mix <= 1)).all():
            raise InputError(f"the prosocial mix must be from 0 to 1, not {mix}.")
        if self._among not in ("all", "earners"):
            raise InputError(f"among must be all or earners, not {among!r}.")

    def __call__(self, step: Transition) -> np.ndarray:
        rewards = step.rewards
        if not rewards.any():
            return rewards
        sharing = (rewards != 0) | (self._among == "all")
        return rewards + sharing * self._mix[step.agents] * (rewards[sharing].mean() - rewards)


class EventBonus(Prosocial):
    """Adds to `Prosocial` a bonus for each of a seat's events, named as in the metrics.

    A `fading` bonus shrinks by `decay` each time a seat earns it in an episode, so that repeating
    an event endlessly cannot outweigh the substrate's rewards.
    """

    def __init__(
        self,
        agents: int,
        bonus: Mapping[str, Any] | None = None,
        fading: Mapping[str, Any] | None = None,
        decay: float = 0.9,
        mix: PerAgent = 0.0,
        among: str = "all",
    ) -> None:
        super().__init__(agents, mix, among)
        self._bonus, self._fading = _by_event("bonus", bonus), _by_event("fading", fading)
        self.events = [*self._bonus, *self._fading]
        if not self.events:
            raise InputError("give a bonus for some event, as in bonus.zap.source=-1.")
        if not 0 <= decay <= 1:
            raise InputError(f"decay must be from 0 to 1, not {decay}.")
        self._decay = decay

    def reset(self) -> None:
        self._counts: collections.Counter[Event] = collections.Counter()

    def __call__(self, step: Transition) -> np.ndarray:
        rewards = super().__call__(step).astype(float)
        for event in step.events:
            name, seat = event
            faded = self._fading.get(name, 0) * self._decay ** self._counts[event]
            rewards[slice(None) if seat is None else seat] += self._bonus.get(name, 0) + faded
            self._counts[event] += 1
        return rewards


def _by_event(option: str, table: Mapping[str, Any] | None) -> dict[str, float]:
    """Flattens an option to {event: amount}. TOML parses `zap.source = 1` as a nested table."""
    amounts = flattened(dict(table or {})) if isinstance(table, Mapping | None) else {"": None}
    if not all(type(x) in (int, float) for x in amounts.values()):
        raise InputError(
            f"{option} must give numbers for events, as in {option}.zap.source=-1, not {table}."
        )
    return amounts


class InequityAversion(Reward):
    """Inequity aversion (Hughes et al., 2018).

    With n seats and smoothed rewards e ← decay × e + r, seat i gets:

    r[i] - envy / (n - 1) Σⱼ max(e[j] - e[i], 0) - guilt / (n - 1) Σⱼ max(e[i] - e[j], 0)
    """

    def __init__(
        self, agents: int, envy: PerAgent = 5.0, guilt: PerAgent = 0.05, decay: float = 0.965
    ) -> None:
        super().__init__(agents)
        self._envy, self._guilt, self._decay = self.per_agent(envy), self.per_agent(guilt), decay
        if not 0 <= decay <= 1:
            raise InputError(f"the decay of inequity aversion must be from 0 to 1, not {decay}.")

    def reset(self) -> None:
        self._smoothed, self._penalty = np.zeros(1), np.zeros(1)

    def __call__(self, step: Transition) -> np.ndarray:
        self._smoothed = self._decay * self._smoothed + step.rewards
        self._penalty = self._decay * self._penalty  # With no reward, every gap just shrinks.
        if step.rewards.any():
            behind = np.maximum(self._smoothed - self._smoothed[:, None], 0)  # [i, j]
            total = self._envy[step.agents] * behind.sum(1) + self._guilt[step.agents] * behind.sum(
                0
            )
            self._penalty = total / max(1, len(behind) - 1)
        return step.rewards - self._penalty


class Reciprocity(Reward):
    """Kindness that ends with harm, after Charness and Rabin (2002).

    A seat that is paid gets (1 - kindness) × own + kindness × others, or own - spite × others while
    it is angry. `others` is the mean of those who are paid with it. It is angry while the share of
    its rewards that were harms is above `patience`. That share is a moving mean, which keeps
    `decay` at each reward. No one is angry in the first `grace` of the budget: players who are not
    yet skilled harm each other by accident, and would never see what kindness pays.
    """

    def __init__(
        self,
        agents: int,
        kindness: PerAgent = 0.6,
        spite: PerAgent = 0.0,
        patience: PerAgent = 0.2,
        decay: float = 0.7,
        grace: float = 0.0,
    ) -> None:
        super().__init__(agents)
        self._kindness, self._spite = self.per_agent(kindness), self.per_agent(spite)
        self._patience, self._decay = self.per_agent(patience), decay
        self._grace = grace
        shares = {"kindness": kindness, "patience": patience, "decay": decay, "grace": grace}
        for name, value in shares.items():
            if not 0 <= np.min(value) <= np.max(value) <= 1:
                raise InputError(f"the {name} of reciprocity must be from 0 to 1, not {value}.")

    def reset(self) -> None:
        self._harms = np.zeros(1)

    def __call__(self, step: Transition) -> np.ndarray:
        rewards, agents = step.rewards, step.agents
        if not rewards.any():
            return rewards
        is_paid, is_angry = rewards != 0, self._harms > self._patience[agents]
        is_angry &= step.share_done >= self._grace
        self._harms = self._harms + is_paid * (1 - self._decay) * (is_harmed(rewards) - self._harms)
        others = is_paid * others_rewards(rewards)
        calm = rewards + self._kindness[agents] * (others - rewards)
        return np.where(is_angry, rewards - self._spite[agents] * others, calm)


REWARDS: dict[str, type[Reward]] = {
    "prosocial": Prosocial,
    "event_bonus": EventBonus,
    "inequity_aversion": InequityAversion,
    "reciprocity": Reciprocity,
}
