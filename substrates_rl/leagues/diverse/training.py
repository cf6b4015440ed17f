"""An episode that trains diverse partners: their preferences, their pay, and its tallies."""

import itertools

import numpy as np

from substrates_rl.config.league import DiverseOptions
from substrates_rl.engine.events import event_kinds, event_name
from substrates_rl.leagues.diverse.bonuses import Bonuses, SeatStep, Tally
from substrates_rl.leagues.pool import PoolView
from substrates_rl.leagues.diverse.preferences import Preferences, draw_preferences, others_rewards
from substrates_rl.players.episodes import Episode

# Preferences change about this often, so that each rollout has new ones.
_REDRAW_STEPS = 200


class PartnerEpisode:
    """Every seat learns, with preferences of its own.

    Attributes:
        preferences: [agent, preference], as far as they have grown.
        redraw_step: The step at which `redraw` is due.
    """

    def __init__(
        self,
        options: DiverseOptions,
        episode: Episode,
        seats: np.ndarray,
        preferences: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        """`seats` [agent] is negative for an agent that sits out. `preferences` is written to."""
        self._options, self._episode, self._generator = options, episode, generator
        self._seats, self._playing = seats.copy(), seats >= 0
        self._bonuses, self.preferences = Bonuses(options), preferences
        self._drawn: dict[int, Preferences] = {}  # By agent.
        self.redraw_step = 0.0

    def redraw(self, view: PoolView, tally: Tally) -> None:
        steps = _REDRAW_STEPS * self._generator.uniform(0.5, 1.5)
        self.redraw_step = self._episode.steps + steps
        for agent in np.flatnonzero(self._playing).tolist():
            self._drawn[agent] = draw_preferences(view.kinds, self._options, self._generator)
            self.preferences[agent] = view.maturity * np.array(self._drawn[agent])
            self.preferences[agent, 0] += (1 - view.maturity) * view.origin
        for pair in itertools.permutations(self._drawn.values(), 2):
            tally.together[pair] += steps

    def pay(self, rewards: np.ndarray, view: PoolView, tally: Tally) -> None:
        """Changes the last step's `rewards` [agent] to those that the preferences give."""
        episode, seats, preferences = self._episode, self._seats, self.preferences
        kinds: dict[int, list[str]] = {s: [] for s in episode.rewards.nonzero()[0].tolist()}
        if kinds or rewards.any():
            self._tally_rewards(rewards, tally)
            others, angles = others_rewards(episode.rewards)[seats], np.pi / 2 * preferences[:, 0]
            rewards[:] = np.cos(angles) * rewards + np.sin(angles) * others * self._playing
        for kind, seat in event_kinds(episode.raw_events):
            kinds.setdefault(seat, []).append(kind)
        for agent, seat in enumerate(seats.tolist()):
            if seat in kinds:
                likings = dict(zip(view.kinds, preferences[agent, 1:].tolist(), strict=False))
                events = [(event_name(kind), likings.get(kind, 0.0)) for kind in kinds[seat]]
                angle = float(preferences[agent, 0])
                step = SeatStep(seat, events, bool(episode.rewards[seat]), angle)
                rewards[agent] += self._bonuses.pay(step, view.prices, view.maturity)
                tally.kinds.update(kinds[seat])
                tally.liked += sum(liking > 0 for _, liking in events)
                tally.disliked += sum(liking < 0 for _, liking in events)

    def _tally_rewards(self, rewards: np.ndarray, tally: Tally) -> None:
        paid, drawn = self._episode.rewards[self._seats] * self._playing, self._drawn
        tally.rewards += int(np.count_nonzero(paid))
        tally.magnitude += float(np.abs(paid).sum())
        tally.is_zero_sum &= bool(abs(self._episode.rewards.sum()) < 1e-6)
        # A reward is put down to the others who were paid with it, or else to all the others.
        for agent in (own for own in drawn if rewards[own]):
            others = [own for own in drawn if own != agent]
            others = [own for own in others if paid[own]] or others
            for other in others:
                tally.earned[drawn[agent], drawn[other]] += float(rewards[agent]) / len(others)
