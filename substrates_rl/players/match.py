"""A scenario with its players loaded, ready to play episodes."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from scenarios.seating import draw_policies
from scenarios.spec import Scenario
from substrates_rl import plugins
from substrates_rl._util.seeds import derive_seed
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.episodes import Episode, Players, Seat, SeatBatch, Team, all_of
from substrates_rl.players.measures import Values, load_measure, own_measures, social_measures
from substrates_rl.players.policy_team import PolicyTeam
from substrates_rl.players.sources import PlayerSource
from substrates_rl.plugins.references import substrate_label
from substrates_rl.runtime.heartbeat import expecting_beats


class EpisodeRecord(NamedTuple):
    seed: int
    steps: int
    policies: list[str]  # This and the next two have one item for each seat.
    returns: list[float]
    events: list[dict[str, int]]
    social: Values
    measures: Values  # The user's.


class EpisodeBatch(NamedTuple):
    episodes: list[Episode]
    policies: list[list[str]]  # [episode, seat]
    act: Players


def episode_seed(seed: int, scenario: Scenario, index: int) -> int:
    return derive_seed(seed, "evaluate", substrate_label(scenario.substrate), scenario.name, index)


def _joined(names: Mapping[str, list[list[str]]]) -> dict[str, list[str]]:
    return {role: [name for own in entries for name in own] for role, entries in names.items()}


class Match:
    def __init__(
        self,
        scenario: Scenario,
        focal: PlayerSource | None,
        backgrounds: Backgrounds,
        open_seats: Collection[int] = (),
        substrate: Substrate | None = None,
        measures: Sequence[str] = (),
        weights: Sequence[float] = (),
    ) -> None:
        """Finds the players for every seat.

        Args:
            scenario: The roles, the focal seats and the background.
            focal: Fills the focal seats that are not open.
            backgrounds: Loads the background's players.
            open_seats: The focal seats whose actions the caller gives.
            substrate: Used in place of the one that the scenario names.
            measures: References to the user's measures.
            weights: How often each entry of the background is drawn. The default is equally often
                for each policy.

        Raises:
            InputError: If some seat has no player with its role.
        """
        self.substrate = substrate or load_substrate(*scenario.game)
        self._arguments = (
            scenario,
            focal,
            backgrounds,
            open_seats,
            self.substrate,
            measures,
            weights,
        )
        self._measures = measures
        for reference in measures:
            load_measure(reference)
        self.backgrounds = backgrounds
        self._focal = focal
        self._open_seats = open_seats
        known = focal.names_by_role if focal else {}
        for seat in scenario.focal_seats:
            if seat not in open_seats and scenario.roles[seat] not in known:
                raise InputError(
                    f"{scenario.name} has a focal seat with the role {scenario.roles[seat]!r}, and "
                    f"no agent has that role (they have: {', '.join(known) or 'none'}). Train "
                    "with --roles that include it."
                )
        self._focal_names = {role: known.get(role, ["caller"]) for role in scenario.focal_roles}
        if focal and focal.adapter:
            focal.adapter.check_roles(scenario.roles)
        names, self._teams, self.trained_with_bots = backgrounds.resolve(scenario, self.substrate)
        self.scenario = dataclasses.replace(scenario, background=_joined(names))
        self._weights = {
            role: [w / len(own) for own, w in zip(entries, weights, strict=True) for _ in own]
            for role, entries in names.items()
            if weights
        }

    def __reduce__(self) -> tuple[Any, ...]:
        named = self._arguments[0].background, self._measures
        return plugins.reduced(Match, self._arguments, named)

    @property
    def has_policy_objects(self) -> bool:
        """Whether Policy objects play. They may keep state on `self`, so episodes run in turn."""
        teams = [*self._teams.values(), self._focal and self._focal.team]
        return any(isinstance(team, PolicyTeam) for team in teams)

    def close(self) -> None:
        """Closes the policies that were built for this match."""
        self.close_background()
        if self._focal:
            self._focal.close()

    def close_background(self) -> None:
        for team in self._teams.values():
            if isinstance(team, PolicyTeam):
                team.close()

    def with_own_policies(self) -> "Match":
        """Returns a match with copies of the background's Policy objects."""
        copies: dict[Team, Team] = {
            t: t.copy() for t in set(self._teams.values()) if isinstance(t, PolicyTeam)
        }
        match = object.__new__(Match)
        teams = {name: copies.get(team, team) for name, team in self._teams.items()}
        vars(match).update(vars(self), _teams=teams)
        return match

    def seat_batches(self) -> dict[Team, SeatBatch]:
        """Returns an empty batch for each background team that can span calls to `start`."""
        teams = dict.fromkeys(self._teams.values())
        return {team: team.batch() for team in teams if hasattr(team, "batch")}

    def start(
        self,
        seeds: Sequence[int],
        also_sizes: Collection[int] = (),
        read_events: bool = True,
        batches: Mapping[Team, SeatBatch] | None = None,
        variant: Substrate | None = None,
    ) -> EpisodeBatch:
        """Begins one episode for each seed. `also_sizes` are sprite sizes that the caller reads.

        The seats of the teams in `batches` are added to those, which the caller then steps. A
        `variant` is played in place of the substrate, and must have its observations and actions.
        """
        scenario = self.scenario
        teams = [*self._teams.values(), *([self._focal.team] if self._focal else [])]
        sizes = {*also_sizes, *(team.sprite_size for team in teams if team.sprite_size)}
        sizes = sizes or {FULL_SPRITE_SIZE}
        read_events = read_events or bool(self._measures)
        substrate = variant or self.substrate
        episodes = [Episode(substrate, scenario.roles, sizes, seed, read_events) for seed in seeds]
        for episode in episodes if self._measures else ():
            episode.history = []
        policies = [
            draw_policies(scenario, self._focal_names, seed, self._weights) for seed in seeds
        ]
        seats: dict[Team, list[Seat]] = {}
        for episode, names in zip(episodes, policies, strict=True):
            for number, name in enumerate(names):
                if not scenario.is_focal[number]:
                    seats.setdefault(self._teams[name], []).append(Seat(episode, number, name))
                elif self._focal and number not in self._open_seats:
                    seats.setdefault(self._focal.team, []).append(Seat(episode, number, name))
        for team, batch in (batches or {}).items():
            batch.add(seats.pop(team, []))
        players = [team.players(own) for team, own in seats.items()]
        return EpisodeBatch(episodes, policies, all_of(players))

    def measure(self, episode: Episode) -> tuple[Values, Values]:
        """Returns a finished episode's social measures, and the user's."""
        social = social_measures(episode, self.substrate.removes_players())
        return social, own_measures(self._measures, episode, self.scenario)

    def play(self, seeds: Sequence[int]) -> list[EpisodeRecord]:
        """Plays the episodes in lockstep, so that each network is called once per step.

        With Policy objects, it plays them one after another.
        """
        if self.has_policy_objects and len(seeds) > 1:
            return [record for seed in seeds for record in self.play([seed])]
        episodes, policies, act = self.start(seeds)
        running = episodes
        act()  # Outside the watchdog, since a first step may load or compile a model.
        with expecting_beats():
            while running:
                for episode in running:
                    episode.step()
                if running := [episode for episode in running if episode.running]:
                    act()
        return [
            EpisodeRecord(
                e.seed,
                e.steps,
                names,
                e.returns.tolist(),
                list(map(e.events_of, range(len(names)))),
                *self.measure(e),
            )
            for e, names in zip(episodes, policies, strict=True)
        ]
