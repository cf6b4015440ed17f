"""Advantage estimators: the interface, and the built-in ones."""

from typing import NamedTuple

import numpy as np

from substrates_rl.algorithms.returns import generalised_advantage, running_returns
from substrates_rl.config.sections import PPOSettings
from substrates_rl.errors import InputError


class Rollout(NamedTuple):
    """One update's experience. Every field is [agent, time, env].

    Attributes:
        reward: The training reward, after scaling.
        value: The critic's value of the step's observation.
        bootstrap: The next observation's value, where an episode or the rollout ends.
        first: Whether the step starts an episode.
        last: Whether the step ends an episode.
        playing: Whether the agent has a seat, and learns from the step.
        has_critic: Whether `reward` and `value` are a player's. In a league they may be a frozen
            partner's, where `playing` is not set.
    """

    reward: np.ndarray
    value: np.ndarray
    bootstrap: np.ndarray
    first: np.ndarray
    last: np.ndarray
    playing: np.ndarray
    has_critic: np.ndarray


class Advantage:
    """Generalised advantage estimation, and the base class for PPO's advantage estimators.

    An estimator is built as `Advantage(settings, **options)`, once for a run, and is called with
    each rollout in turn. It may keep the state of running episodes, but no checkpoint holds it: a
    resumed run starts new episodes.

    Args:
        settings: The config's `ppo` table. It is kept as `self.settings`.
    """

    def __init__(self, settings: PPOSettings) -> None:
        self.settings = settings

    def __call__(self, rollout: Rollout) -> np.ndarray:
        """Estimates the advantages that the policy learns from. The critic's targets do not change.

        Args:
            rollout: The experience of all agents.

        Returns:
            Finite advantages, [agent, time, env]. PPO standardises them in each minibatch.
        """
        steps = rollout.reward, rollout.value, rollout.bootstrap, rollout.last
        return generalised_advantage(*steps, self.settings.gamma, self.settings.gae_lambda)


class Alignment(Advantage):
    """Advantage Alignment (Duque et al., 2025), with A from GAE and B the sum of the others' A.

    A*[t] = A[t] + weight × discount × (Σ_{k<t} discount^(t-k) A[k]) × B[t]

    An agent whose episode has gone better than expected thus favours the actions that help the
    others, and otherwise those that hurt them. The sum spans rollouts.

    The added term grows with the square of the rewards. With `normalise`, it is instead scaled so
    that its root mean square in the rollout is `weight` times that of A.
    """

    def __init__(
        self,
        settings: PPOSettings,
        weight: float = 1.0,
        discount: float | None = None,
        normalise: bool = True,
    ) -> None:
        super().__init__(settings)
        self._weight, self._normalise = float(weight), normalise
        self._discount = settings.gamma if discount is None else float(discount)
        if not 0 <= self._discount <= 1:
            raise InputError(f"the discount of alignment must be from 0 to 1, not {discount}.")
        self._carried = np.zeros(())

    def __call__(self, rollout: Rollout) -> np.ndarray:
        advantages = super().__call__(rollout) * rollout.has_critic
        sums = running_returns(advantages, rollout.first, self._carried, self._discount)
        self._carried = sums[:, -1]
        term = self._discount * (sums - advantages) * (advantages.sum(0) - advantages)
        if self._normalise and (size := np.square(term[rollout.playing]).sum()):
            term *= np.sqrt(np.square(advantages[rollout.playing]).sum() / size)
        return advantages + self._weight * term


ADVANTAGES: dict[str, type[Advantage]] = {"gae": Advantage, "alignment": Alignment}
