"""How teachers choose a resource in the matrix games."""

import random

import numpy as np

_PURITY = 0.55  # The share of a partner's inventory that is its choice, beyond an even share.
_SWITCHING = 0.15  # The chance that a partner changes its ways between two meetings.


class BestResponse:
    """Answers a belief about the partner, who keeps to one choice or answers one's last.

    The belief follows from one's own inventories and rewards, which a learner sees too.
    """

    def __init__(self, payoffs: np.ndarray, others_payoffs: np.ndarray, is_duel: bool) -> None:
        """Both matrices are [own choice, other's choice], each for its own player."""
        self._payoffs, self._answers = payoffs, others_payoffs.argmax(0)
        count = len(payoffs)
        # The first choice is the likeliest, so that strangers who are like oneself agree on it.
        prior = np.array([2, *[1] * (count - 1), 1.5 * is_duel])
        self._prior = self._belief = prior / prior.sum()
        self._plays = np.vstack([np.eye(count), np.full(count, 1 / count)])  # [type, choice]
        self._doubt = 0.05 if is_duel else 0.15
        self._choose()

    def meet(self, shares: np.ndarray, others_shares: np.ndarray) -> None:
        """Takes the two inventories of a meeting, as shares."""
        pays = shares @ self._payoffs
        expected = _PURITY * pays + (1 - _PURITY) * pays.mean()
        errors = (pays @ others_shares - expected) / (0.35 * np.ptp(expected) + 1e-9)
        belief = self._belief * (self._plays @ (np.exp(-(errors**2)) + self._doubt))
        self._belief = (1 - _SWITCHING) * belief / belief.sum() + _SWITCHING * self._prior
        self._plays[-1] = np.eye(len(shares))[self._answers[shares.argmax()]]
        self._choose()

    def _choose(self) -> None:
        self.choice = int((self._payoffs @ (self._belief @ self._plays)).argmax())


class Habit:
    """A partner's way to choose: always the same, with a switch, or in answer to the other."""

    def __init__(self, payoffs: np.ndarray, is_duel: bool, chance: random.Random) -> None:
        self._answers, self._meetings = payoffs.argmax(0), 0
        self.choice, self._second = chance.sample(range(len(payoffs)), 2)
        self._switch = chance.randint(1, 6) if chance.random() < 0.3 else None
        self._is_answering = is_duel and chance.random() < 0.3

    def meet(self, shares: np.ndarray, others_shares: np.ndarray) -> None:
        self._meetings += 1
        if self._is_answering:
            self.choice = int(self._answers[others_shares.argmax()])
        elif self._meetings == self._switch:
            self.choice = self._second
