"""Terms that make a player care about the others' rewards."""

from collections.abc import Mapping

import numpy as np

from substrates_rl.errors import InputError
from substrates_rl.rewards.term import BatchedReward, PerAgent, Transitions, check_shares


def mixed(
    rewards: np.ndarray, mix: float | np.ndarray, among: np.ndarray | None = None
) -> np.ndarray:
    """Moves rewards [env, seat] by `mix` towards their mean, within the seats that are `among`."""
    among = np.ones(rewards.shape, bool) if among is None else among
    mean = rewards.sum(1, keepdims=True) / np.maximum(among.sum(1, keepdims=True), 1)
    return rewards + among * mix * (mean - rewards)


def others_rewards(rewards: np.ndarray) -> np.ndarray:
    """Returns, for each seat, the mean of the other seats' rewards in one step, [..., seat].

    For a seat that is paid together with some others, the mean is over those alone: in a matrix
    game, that is the one whom it met.
    """
    earners = np.count_nonzero(rewards, axis=-1, keepdims=True)
    among = np.where((rewards != 0) & (earners > 1), earners, rewards.shape[-1]) - 1
    return (rewards.sum(-1, keepdims=True) - rewards) / np.maximum(among, 1)


def is_harmed(rewards: np.ndarray) -> np.ndarray:
    """Returns which seats lost reward in one step, or were paid under half of what another was."""
    return (rewards < 0) | ((rewards > 0) & (rewards < rewards.max(-1, keepdims=True) / 2))


class Prosocial(BatchedReward):
    """Mixes each seat's reward with the mean reward: (1 - mix) × own + mix × mean.

    Args:
        agents: The number of agents in the population.
        mix: 0 is selfish, and 1 is collective.
        among: With "earners", only the seats with a nonzero reward in this step share. In a matrix
            game those are the two players who interacted, so the others' rewards do not blur their
            credit assignment.
    """

    def __init__(self, agents: int, mix: PerAgent = 1.0, among: str = "all") -> None:
        super().__init__(agents)
        self._mix, self._among = self.per_agent(mix), str(among).strip().lower()
        check_shares("prosocial", mix=mix)
        if self._among not in ("all", "earners"):
            raise InputError(f"among must be all or earners, not {among!r}.")

    def apply(self, steps: Transitions) -> np.ndarray:
        if not ((rewards := steps.rewards).any() and self._mix.any()):
            return rewards
        return mixed(rewards, self._mix[steps.agents], (rewards != 0) | (self._among == "all"))


class InequityAversion(BatchedReward):
    """Inequity aversion (Hughes et al., 2018).

    With n seats and smoothed rewards e ← decay × e + r, seat i gets:

    r[i] - envy / (n - 1) Σⱼ max(e[j] - e[i], 0) - guilt / (n - 1) Σⱼ max(e[i] - e[j], 0)

    Args:
        agents: The number of agents in the population.
        envy: The weight of the gaps to those who are ahead.
        guilt: The weight of the gaps to those who are behind.
        decay: The factor that smooths the rewards.
    """

    def __init__(
        self, agents: int, envy: PerAgent = 5.0, guilt: PerAgent = 0.05, decay: float = 0.965
    ) -> None:
        super().__init__(agents)
        self._envy, self._guilt, self._decay = self.per_agent(envy), self.per_agent(guilt), decay
        check_shares("inequity aversion", decay=decay)

    def allocate(self, envs: int, seats: int) -> None:
        self._smoothed = np.zeros((envs, seats))

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        self._smoothed[envs] = 0

    def apply(self, steps: Transitions) -> np.ndarray:
        self._smoothed = smoothed = self._decay * self._smoothed + steps.rewards
        behind = np.maximum(smoothed[:, None] - smoothed[..., None], 0)  # [env, i, j]
        envy, guilt = self._envy[steps.agents], self._guilt[steps.agents]
        penalty = envy * behind.sum(2) + guilt * behind.sum(1)
        return steps.rewards - penalty / max(1, smoothed.shape[1] - 1)


class Reciprocity(BatchedReward):
    """Kindness that ends with harm, after Charness and Rabin (2002).

    A seat that is paid gets (1 - kindness) × own + kindness × others, or own - spite × others while
    it is angry. `others` is the mean of those who are paid with it.

    Args:
        agents: The number of agents in the population.
        kindness: The weight of the others while it is calm.
        spite: Their negative weight while it is angry.
        patience: It is angry while the share of its rewards that were harms is above this.
        decay: That share is a moving mean, which keeps this much at each reward.
        grace: No one is angry in this first share of the budget. Players who are not yet skilled
            harm each other by accident, and would never see what kindness pays.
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
        self._patience, self._decay, self._grace = self.per_agent(patience), decay, grace
        check_shares("reciprocity", kindness=kindness, patience=patience, decay=decay, grace=grace)

    def allocate(self, envs: int, seats: int) -> None:
        self._harms = np.zeros((envs, seats))

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        self._harms[envs] = 0

    def apply(self, steps: Transitions) -> np.ndarray:
        rewards, agents = steps.rewards, steps.agents
        if not rewards.any():
            return rewards
        is_paid, is_angry = rewards != 0, self._harms > self._patience[agents]
        is_angry &= steps.share_done >= self._grace
        self._harms += is_paid * (1 - self._decay) * (is_harmed(rewards) - self._harms)
        others = is_paid * others_rewards(rewards)
        calm = rewards + self._kindness[agents] * (others - rewards)
        return np.where(is_angry, rewards - self._spite[agents] * others, calm)
