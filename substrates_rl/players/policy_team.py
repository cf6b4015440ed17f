"""Teams for the `random` and `noop` policies, and for Policy objects."""

import contextlib
import copy
import itertools
import operator
import pickle
import random
import warnings
import weakref
from collections.abc import Iterable, Mapping, Sequence

from scenarios.spec import NOOP
from substrates_rl import plugins
from substrates_rl._util.global_streams import GlobalStreams
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.errors import InputError
from substrates_rl.players.episodes import Players, Seat, all_of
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

    def __init__(
        self,
        policies: Mapping[str, Policy],
        adapter: Adapter,
        file: str | None = None,
        closes: bool = False,
    ) -> None:
        """Wraps `policies`. `file` is the reference that made them, for error messages.

        With `closes` they are ours, and are closed once: by `close`, or when the team is dropped.
        """
        self.policies, self._adapter, self._file = policies, adapter, file
        self.sprite_size = adapter.engine_sprite_size
        self._close = weakref.finalize(self, _close_all, list(policies.values()) * closes)

    def close(self) -> None:
        with self._errors("run close()"):
            self._close()

    def copy(self) -> "PolicyTeam":
        """Returns a team with deep copies of the policies, for a concurrent episode."""
        try:
            return PolicyTeam(copy.deepcopy(self.policies), self._adapter, self._file, closes=True)
        except (TypeError, RuntimeError, ValueError, pickle.PickleError) as error:
            warnings.warn(
                f"{', '.join(self.policies)} cannot be copied ({error}), so environments share "
                "it. It must keep its per-episode data in its state, and not on self.",
                stacklevel=2,
            )
            return self

    def _errors(self, expected: str) -> contextlib.AbstractContextManager[None]:
        return (
            plugins.plugin_errors(self._file, expected) if self._file else contextlib.nullcontext()
        )

    def players(self, seats: Sequence[Seat]) -> Players:
        by_episode = [list(own) for _, own in itertools.groupby(seats, lambda seat: seat.episode)]
        return all_of([self._episode_players(own) for own in by_episode])

    def _episode_players(self, seats: Sequence[Seat]) -> Players:
        """Builds one episode's players, with global random streams that no other episode uses."""
        episode, streams = seats[0].episode, GlobalStreams(seats[0].seed)
        actions = len(self._adapter.substrate.action_set)
        with streams.active(), self._errors("run initial_state()"):
            states = [self.policies[seat.policy].initial_state() for seat in seats]

        def step(index: int, seat: Seat) -> object:
            observation = self._adapter.observe(episode.levels[self.sprite_size], seat.number)
            with self._errors("run step(timestep, state)"):
                return self.policies[seat.policy].step(seat.timestep(observation), states[index])

        def act() -> None:
            if not episode.running:
                return
            with streams.active():
                for index, seat in enumerate(seats):
                    result, who = step(index, seat), f"policy {seat.policy!r}"
                    if not isinstance(result, tuple | list) or len(result) != 2:
                        raise InputError(f"{who}: step must return (action, state).")
                    action, states[index] = result
                    episode.actions[seat.number] = checked_action(action, actions, who)

        def show_last_timestep() -> None:
            with streams.active():
                for index, seat in enumerate(seats):
                    step(index, seat)

        episode.at_end.append(show_last_timestep)
        return act


def _close_all(policies: Iterable[Policy]) -> None:
    for policy in {id(policy): policy for policy in policies}.values():
        policy.close()
