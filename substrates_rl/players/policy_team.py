"""Teams for the `random` and `noop` policies, and for Policy objects."""

import contextlib
import copy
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
from substrates_rl.players.episodes import Episodes, Players, Seat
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

    def players(self, episodes: Episodes) -> Players:
        return _BlindPlayers(self._actions)


class _BlindPlayers(Players):
    def __init__(self, actions: int) -> None:
        self._actions = actions
        self._seats: list[tuple[Seat, random.Random]] = []

    def add(self, seats: Sequence[Seat]) -> None:
        self._seats += [(seat, random.Random(seat.seed)) for seat in seats]

    def act(self) -> None:
        for seat, stream in self._seats:
            seat.take(0 if seat.policy == NOOP else stream.randrange(self._actions))

    def release_ended(self) -> None:
        self._seats = [(seat, stream) for seat, stream in self._seats if seat.running]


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
        self.policies, self.adapter, self._file = policies, adapter, file
        self.sprite_size = adapter.engine_sprite_size
        self._close = weakref.finalize(self, _close_all, list(policies.values()) * closes)

    def close(self) -> None:
        with self.errors("run close()"):
            self._close()

    def copy(self) -> "PolicyTeam":
        """Returns a team with deep copies of the policies, for a concurrent episode."""
        try:
            return PolicyTeam(copy.deepcopy(self.policies), self.adapter, self._file, closes=True)
        except (TypeError, RuntimeError, ValueError, pickle.PickleError) as error:
            warnings.warn(
                f"{', '.join(self.policies)} cannot be copied ({error}), so environments share "
                "it. It must keep its per-episode data in its state, and not on self.",
                stacklevel=2,
            )
            return self

    def errors(self, expected: str) -> contextlib.AbstractContextManager[None]:
        return (
            plugins.plugin_errors(self._file, expected) if self._file else contextlib.nullcontext()
        )

    def players(self, episodes: Episodes) -> Players:
        return _PolicyPlayers(self, [self.copy() if env else self for env in episodes.numbers])


class _PolicyEpisode:
    """One episode's policies, with global random streams that no other episode uses."""

    def __init__(self, team: PolicyTeam, seats: Sequence[Seat]) -> None:
        self.seats, self._team, self._streams = seats, team, GlobalStreams(seats[0].seed)
        with self._streams.active(), team.errors("run initial_state()"):
            self._states = [team.policies[seat.policy].initial_state() for seat in seats]

    def step(self) -> None:
        """At the end of the episode, the policies are shown its last timestep."""
        team, actions = self._team, len(self._team.adapter.substrate.action_set)
        level, numbers = self.seats[0].level(team.sprite_size), [x.number for x in self.seats]
        views = team.adapter.observe_seats(level, numbers)
        with self._streams.active():
            for index, (seat, seen) in enumerate(zip(self.seats, views, strict=True)):
                with team.errors("run step(timestep, state)"):
                    result = team.policies[seat.policy].step(
                        seat.timestep(seen), self._states[index]
                    )
                if not seat.running:
                    continue
                if not isinstance(result, tuple | list) or len(result) != 2:
                    raise InputError(f"policy {seat.policy!r}: step must return (action, state).")
                action, self._states[index] = result
                seat.take(checked_action(action, actions, f"policy {seat.policy!r}"))


class _PolicyPlayers(Players):
    """An object may keep state on `self`, so each environment but the first has its own copy."""

    def __init__(self, original: PolicyTeam, teams: Sequence[PolicyTeam]) -> None:
        self._original, self._teams = original, teams
        self._episodes: dict[int, _PolicyEpisode] = {}

    def add(self, seats: Sequence[Seat]) -> None:
        self._episodes[seats[0].env] = _PolicyEpisode(self._teams[seats[0].env], seats)

    def act(self) -> None:
        for episode in self._episodes.values():
            episode.step()

    def release_ended(self) -> None:
        for env in [env for env, x in self._episodes.items() if not x.seats[0].running]:
            self._episodes.pop(env).step()

    def close(self) -> None:
        for team in self._teams:
            if team is not self._original:
                team.close()


def _close_all(policies: Iterable[Policy]) -> None:
    for policy in {id(policy): policy for policy in policies}.values():
        policy.close()
