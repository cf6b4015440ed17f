"""Teams of blind players, and of Policy objects."""

import operator
import random
from collections.abc import Mapping, Sequence

from scenarios.spec import NOOP
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.errors import InputError
from substrates_rl.players.episode import Players, Seat
from substrates_rl.players.policy import Policy


def checked_action(action: object, actions: int, who: str) -> int:
    try:
        index = operator.index(action)  # type: ignore[arg-type]
    except TypeError:
        index = -1
    if not 0 <= index < actions:
        raise InputError(
            f"the action of {who} must be a whole number from 0 to {actions - 1}, not {action!r}."
        )
    return index


class BlindTeam:
    """The `random` and `noop` policies."""

    sprite_size = None

    def __init__(self, actions: int) -> None:
        self._actions = actions

    def players(self, seats: Sequence[Seat]) -> Players:
        movers = [(seat, random.Random(seat.seed)) for seat in seats if seat.policy != NOOP]

        def act() -> None:
            for seat, stream in movers:
                seat.episode.actions[seat.number] = stream.randrange(self._actions)

        return act


class PolicyTeam:
    """Policy objects, stepped seat by seat on what `adapter` shows."""

    def __init__(self, policies: Mapping[str, Policy], adapter: Adapter) -> None:
        self._policies = policies
        self._adapter = adapter
        self.sprite_size = adapter.engine_sprite_size

    def players(self, seats: Sequence[Seat]) -> Players:
        states = [self._policies[seat.policy].initial_state() for seat in seats]
        actions = len(self._adapter.substrate.action_set)

        def act() -> None:
            for index, seat in enumerate(seats):
                if not seat.episode.running:
                    continue
                observation = self._adapter.observe(
                    seat.episode.levels[self.sprite_size], seat.number
                )
                result = self._policies[seat.policy].step(seat.timestep(observation), states[index])
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise InputError(f"policy {seat.policy!r}: step must return (action, state).")
                action, states[index] = result
                who = f"policy {seat.policy!r}"
                seat.episode.actions[seat.number] = checked_action(action, actions, who)

        return act
