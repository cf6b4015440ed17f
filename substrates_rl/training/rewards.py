"""Training rewards: the contract, and the built-in ones. Scores never use them."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from substrates_rl.engine.events import Event
from substrates_rl.errors import InputError

PerAgent = float | Sequence[float]


@dataclasses.dataclass(frozen=True, slots=True)
class Transition:
    """One step of one environment. Arrays are [seat, ...], with co-players' seats too."""

    rewards: np.ndarray  # The substrate's own.
    actions: np.ndarray
    events: Sequence[Event]
    observations: Mapping[str, np.ndarray]  # Those in `Reward.observe`, after the step.
    agents: np.ndarray  # Who sits in each seat; -1 for a co-player.

    def count(self, event: str) -> np.ndarray:
        """How often each seat had this event in this step."""
        seats = [seat for name, seat in self.events if name == event and seat is not None]
        return np.bincount(seats, minlength=len(self.rewards))


class Reward:
    """Built as `Reward(agents, **options)`, once for each environment."""

    observe: Sequence[str] = ()  # Privileged keys are allowed, and are recorded.

    def __init__(self, agents: int) -> None:
        self.agents = agents

    def per_agent(self, value: PerAgent) -> np.ndarray:
        """[agent], from one number for all or one for each. Index it with `step.agents`."""
        values = np.array(value, float)
        if values.shape not in ((), (self.agents,)):
            raise InputError(
                f"give one number, or one for each of {self.agents} agents, not {value}."
            )
        return np.broadcast_to(values, self.agents)

    def reset(self) -> None:
        """An episode starts: the place to set up its state."""

    def __call__(self, step: Transition) -> np.ndarray:
        """Each seat's training reward."""
        raise NotImplementedError


class Prosocial(Reward):
    """(1 - mix) × one's own reward + mix × the mean of all seats': 0 is selfish, 1 collective."""

    def __init__(self, agents: int, mix: PerAgent = 1.0) -> None:
        super().__init__(agents)
        self._mix = self.per_agent(mix)
        if not ((self._mix >= 0) & (self._mix <= 1)).all():
            raise InputError(f"the prosocial mix must be from 0 to 1, not {mix}.")

    def __call__(self, step: Transition) -> np.ndarray:
        if not step.rewards.any():
            return step.rewards
        return step.rewards + self._mix[step.agents] * (step.rewards.mean() - step.rewards)


class InequityAversion(Reward):
    """As Hughes et al. (2018), on smoothed rewards e ← decay × e + r, with n seats:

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


REWARDS: dict[str, type[Reward]] = {"prosocial": Prosocial, "inequity_aversion": InequityAversion}
