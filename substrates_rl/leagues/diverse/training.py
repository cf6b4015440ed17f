"""An episode that trains diverse partners: their preferences, their pay, and its tallies."""

import itertools

import numpy as np

from substrates_rl.config.league import PartnerStyle
from substrates_rl.engine.events import NO_PLAYER, Events, event_name
from substrates_rl.leagues.diverse.bonuses import Bonuses, SeatStep, Tally
from substrates_rl.leagues.diverse.preferences import Preferences, draw_preferences
from substrates_rl.leagues.pool import PoolView
from substrates_rl.rewards.social import others_rewards

# Preferences change about this often, so that each rollout has new ones.
_REDRAW_STEPS = 200


class PartnerEpisode:
    """Every seat learns, with preferences of its own."""

    def __init__(
        self,
        style: PartnerStyle,
        seats: np.ndarray,
        preferences: np.ndarray,
        generator: np.random.Generator,
    ) -> None:
        """`seats` [agent] is negative for an agent that sits out. `preferences` is written to."""
        self._style, self._generator = style, generator
        self._seats, self._playing = seats.copy(), seats >= 0
        self._bonuses, self._preferences = Bonuses(style), preferences
        self._drawn: dict[int, Preferences] = {}  # By agent.

    def redraw(self, view: PoolView, tally: Tally) -> float:
        """Draws new preferences, as far as they have grown. Returns the steps that they last."""
        steps = _REDRAW_STEPS * self._generator.uniform(0.5, 1.5)
        for agent in np.flatnonzero(self._playing).tolist():
            self._drawn[agent] = draw_preferences(view.kinds, self._style, self._generator)
            self._preferences[agent] = view.strength * np.array(self._drawn[agent])
            self._preferences[agent, 0] += (1 - view.strength) * view.origin
        for pair in itertools.permutations(self._drawn.values(), 2):
            tally.together[pair] += steps
        return steps

    def pay(
        self, rewards: np.ndarray, earned: np.ndarray, events: Events, view: PoolView, tally: Tally
    ) -> None:
        """Changes `rewards` [agent] to what the preferences give. The game paid `earned` [seat]."""
        seats, preferences = self._seats, self._preferences
        kinds: dict[int, list[str]] = {seat: [] for seat in earned.nonzero()[0].tolist()}
        if kinds or rewards.any():
            self._tally_rewards(rewards, earned, tally)
            others, angles = others_rewards(earned)[seats], np.pi / 2 * preferences[:, 0]
            rewards[:] = np.cos(angles) * rewards + np.sin(angles) * others * self._playing
        for seat, kind in zip(events.seat.tolist(), events.kind.tolist(), strict=True):
            if seat != NO_PLAYER:
                kinds.setdefault(seat, []).append(events.kinds[kind].with_category)
        for agent, seat in enumerate(seats.tolist()):
            if seat in kinds:
                likings = dict(zip(view.kinds, preferences[agent, 1:].tolist(), strict=False))
                liked = [(event_name(kind), likings.get(kind, 0.0)) for kind in kinds[seat]]
                step = SeatStep(seat, liked, bool(earned[seat]), float(preferences[agent, 0]))
                rewards[agent] += self._bonuses.pay(step, view.prices, view.strength)
                tally.kinds.update(kinds[seat])
                tally.liked += sum(liking > 0 for _, liking in liked)
                tally.disliked += sum(liking < 0 for _, liking in liked)

    def _tally_rewards(self, rewards: np.ndarray, earned: np.ndarray, tally: Tally) -> None:
        paid, drawn = earned[self._seats] * self._playing, self._drawn
        tally.rewards += int(np.count_nonzero(paid))
        tally.magnitude += float(np.abs(paid).sum())
        tally.is_zero_sum &= bool(abs(earned.sum()) < 1e-6)
        # A reward is put down to the others who were paid with it, or else to all the others.
        for agent in (agent for agent in drawn if rewards[agent]):
            others = [other for other in drawn if other != agent]
            others = [other for other in others if paid[other]] or others
            for other in others:
                tally.earned[drawn[agent], drawn[other]] += float(rewards[agent]) / len(others)
