"""A scenario with its players loaded, ready to play episodes."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from scenarios.seating import draw_policies
from scenarios.spec import Scenario
from substrates_rl import plugins
from substrates_rl._util.seeds import derive_seed
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.events import EventKinds
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.episodes import Episodes, Team
from substrates_rl.players.measures import Values, load_measure, social_measures, user_measures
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


def episode_seed(seed: int, scenario: Scenario, index: int) -> int:
    return derive_seed(seed, "evaluate", substrate_label(scenario.substrate), scenario.name, index)


def _joined(names: Mapping[str, list[list[str]]]) -> dict[str, list[str]]:
    return {role: [name for entry in entries for name in entry] for role, entries in names.items()}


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
            role: [w / len(entry) for entry, w in zip(entries, weights, strict=True) for _ in entry]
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

    def episodes(
        self, numbers: Sequence[int], also_sizes: Collection[int], kinds: EventKinds | None
    ) -> Episodes:
        """Builds a batch for `begin`. `also_sizes` are sprite sizes that the caller reads."""
        teams = [*self._teams.values(), *([self._focal.team] if self._focal else [])]
        sizes = {*also_sizes, *(team.sprite_size for team in teams if team.sprite_size)}
        kinds = kinds or (EventKinds() if self._measures else None)
        roles = self.scenario.roles
        episodes = Episodes(self.substrate, roles, numbers, sizes or {FULL_SPRITE_SIZE}, kinds)
        episodes.history = [[] for _ in numbers] if self._measures else None
        for team in teams:  # So that Policy objects are copied before any of them has played.
            episodes.players_of(team)
        return episodes

    def begin(
        self, episodes: Episodes, env: int, seed: int, variant: Substrate | None = None
    ) -> None:
        """Starts an episode, and seats the policies that its seed draws."""
        episodes.begin(env, seed, variant)
        episodes.policies[env] = draw_policies(
            self.scenario, self._focal_names, seed, self._weights
        )
        seats: dict[Team, dict[int, str]] = {}
        for number, name in enumerate(episodes.policies[env]):
            if not self.scenario.is_focal[number]:
                seats.setdefault(self._teams[name], {})[number] = name
            elif self._focal and number not in self._open_seats:
                seats.setdefault(self._focal.team, {})[number] = name
        for team, policies in seats.items():
            episodes.seat(env, team, policies)

    def start(self, seeds: Sequence[int], also_sizes: Collection[int] = ()) -> Episodes:
        """Begins a batch with one episode for each seed."""
        episodes = self.episodes(range(len(seeds)), also_sizes, EventKinds())
        for env, seed in enumerate(seeds):
            self.begin(episodes, env, seed)
        return episodes

    def measure(self, episodes: Episodes, env: int) -> tuple[Values, Values]:
        """Returns a finished episode's social measures, and the user's."""
        social = social_measures(episodes, env, self.substrate.removes_players())
        return social, user_measures(self._measures, episodes, env, self.scenario)

    def play(self, seeds: Sequence[int]) -> list[EpisodeRecord]:
        """Plays the episodes in lockstep, so that each network is called once per step.

        With Policy objects, it plays them one after another.
        """
        if self.has_policy_objects and len(seeds) > 1:
            return [record for seed in seeds for record in self.play([seed])]
        episodes = self.start(seeds)
        episodes.act()  # Outside the watchdog, since a first step may load or compile a model.
        with expecting_beats():
            while episodes.running.any():
                episodes.step()
                episodes.act()
        return [self._record(episodes, env) for env in range(len(seeds))]

    def _record(self, episodes: Episodes, env: int) -> EpisodeRecord:
        events = [episodes.event_counts(env, [seat]) for seat in range(len(self.scenario.roles))]
        return EpisodeRecord(
            episodes.seeds[env],
            int(episodes.steps[env]),
            episodes.policies[env],
            episodes.returns[env].tolist(),
            [{name: int(count) for name, count in counts.items()} for counts in events],
            *self.measure(episodes, env),
        )
