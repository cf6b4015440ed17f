"""The rules that draw each episode's partners: the interface, and the built-in ones."""

import collections
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from substrates_rl.config.league import DiverseOptions, LeagueOptions
from substrates_rl.leagues.partners import DIVERSE, IDLE, PAST, RANDOM, Partner, side
from substrates_rl.runs.migrations.configs import migrated_league_options

_EVEN_SHARE = 0.25  # Of `Hardest`'s draws, so that every partner's record stays current.


class League:
    """Fictitious co-play (Strouse et al., 2021), and the base class for matchmakers.

    A matchmaker is built as `League(roles, **options)`. Override `weights` to choose among the
    partners, `learners` to choose how many seats learn, or `draw` to fill the seats yourself. All
    three must depend on their arguments alone, so that a run repeats and resumes.

    Args:
        roles: The roles of the population's seats. They are kept as `self.roles`.
        **options: The config's `league_options`. They are kept, checked, as `self.options`.
    """

    Options: ClassVar[type[LeagueOptions]] = LeagueOptions

    def __init__(self, roles: Sequence[str], **options: Any) -> None:
        self.roles = tuple(roles)
        self.options = self.Options(
            **migrated_league_options(options)
            if issubclass(self.Options, DiverseOptions)
            else options
        )

    def draw(
        self, partners: Sequence[Partner], generator: np.random.Generator
    ) -> Sequence[Partner | None]:
        """Fills the seats of one episode, with one partner or with a mixture of two.

        Args:
            partners: The pool.
            generator: The episode's own random stream.

        Returns:
            For each of `roles`, one of `partners`, or None for a seat that learns. One must learn.
        """
        seats, learners = len(self.roles), self.learners(generator)
        weights = np.array(self.weights(partners, learners), float)
        if learners == seats or not weights.any():
            return [None] * seats
        drawn = generator.choice(len(partners), generator.integers(1, 3), p=weights / weights.sum())
        others = [partners[index] for index in generator.choice(drawn, seats - learners)]
        return [others[k] if k < len(others) else None for k in generator.permutation(seats)]

    def learners(self, generator: np.random.Generator) -> int:
        """Draws the number of seats that learn.

        Args:
            generator: The episode's own random stream.

        Returns:
            All seats with the chance `self_play`, and otherwise any fewer, from 1.
        """
        seats = len(self.roles)
        is_self_play = generator.random() < self.options.self_play
        return seats if is_self_play else int(generator.integers(1, seats))

    def weights(self, partners: Sequence[Partner], learners: int) -> Sequence[float]:
        """Weighs the partners.

        Args:
            partners: The pool.
            learners: The number of seats that learn in this episode.

        Returns:
            A weight for each partner. Those of one kind share that kind's weight in the options.
        """
        counts = collections.Counter(partner.kind for partner in partners)
        options = self.options
        shares = {IDLE: options.idle, RANDOM: options.random, PAST: options.past, DIVERSE: 1.0}
        return [shares[partner.kind] / counts[partner.kind] for partner in partners]


class DiverseLeague(League):
    """A league whose run first trains partners with different preferences.

    Args:
        roles: As for `League`.
        **options: As for `League`, with those of the diverse partners.
    """

    Options = DiverseOptions


class Hardest(DiverseLeague):
    """Draws partners in proportion to the learner's regret beside them."""

    def weights(self, partners: Sequence[Partner], learners: int) -> Sequence[float]:
        records = (getattr(partner, side(learners, len(self.roles))) for partner in partners)
        regrets = np.array([record.regret for record in records], float)
        # A partner that has hardly been met counts as the hardest.
        regrets[np.isnan(regrets)] = np.nanmax([*regrets, 0]) or 1
        usual = np.array(super().weights(partners, learners))
        if not (by_regret := usual * regrets).any():
            return usual.tolist()
        mixed = _EVEN_SHARE * usual / usual.sum() + (1 - _EVEN_SHARE) * by_regret / by_regret.sum()
        return mixed.tolist()


LEAGUES: dict[str, type[League]] = {"past": League, "diverse": DiverseLeague, "hardest": Hardest}
