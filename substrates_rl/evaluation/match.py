"""A scenario with its seats' candidates at hand, ready to play episodes."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import NamedTuple

from scenarios.seating import draw_policies
from scenarios.spec import Scenario
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.engine.seeds import derive_seed
from substrates_rl.errors import InputError
from substrates_rl.evaluation.background import Backgrounds
from substrates_rl.evaluation.entrant import Entrant
from substrates_rl.evaluation.episode import Episode, Players, Seat, Team
from substrates_rl.plugins import substrate_label
from substrates_rl.rollout.pulse import beat, expecting_beats


class EpisodeRecord(NamedTuple):
    seed: int
    steps: int
    policies: list[str]  # This and the next two have one item for each seat.
    returns: list[float]
    events: list[dict[str, int]]


class Started(NamedTuple):
    episodes: list[Episode]
    policies: list[list[str]]  # [episode, seat]
    act: Players


def episode_seed(seed: int, scenario: Scenario, index: int) -> int:
    return derive_seed(seed, "evaluate", substrate_label(scenario.substrate), scenario.name, index)


class Match:
    def __init__(
        self,
        scenario: Scenario,
        focal: Entrant | None,
        backgrounds: Backgrounds,
        open_seats: Collection[int] = (),
    ) -> None:
        """The caller plays the focal seats in `open_seats`, and `focal` the other focal ones."""
        self.substrate = load_substrate(scenario.substrate)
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
        names, self._teams = backgrounds.resolve(scenario, self.substrate)
        self.scenario = dataclasses.replace(scenario, background=names)

    def start(self, seeds: Sequence[int], also_sizes: Collection[int] = ()) -> Started:
        """Begins one episode for each seed. `also_sizes` are sprite sizes that the caller reads."""
        scenario = self.scenario
        teams = [*self._teams.values(), *([self._focal.team] if self._focal else [])]
        sizes = {*also_sizes, *(team.sprite_size for team in teams if team.sprite_size)}
        sizes = sizes or {FULL_SPRITE_SIZE}
        episodes = [Episode(self.substrate, scenario.roles, sizes, seed) for seed in seeds]
        policies = [draw_policies(scenario, self._focal_names, seed) for seed in seeds]
        seats: dict[Team, list[Seat]] = {}
        for episode, names in zip(episodes, policies, strict=True):
            for number, name in enumerate(names):
                if not scenario.is_focal[number]:
                    seats.setdefault(self._teams[name], []).append(Seat(episode, number, name))
                elif self._focal and number not in self._open_seats:
                    seats.setdefault(self._focal.team, []).append(Seat(episode, number, name))
        players = [team.players(own) for team, own in seats.items()]

        def act() -> None:
            for play in players:
                play()

        return Started(episodes, policies, act)

    def play(self, seeds: Sequence[int]) -> list[EpisodeRecord]:
        """Plays the episodes side by side, so that each network is called once a step."""
        episodes, policies, act = self.start(seeds)
        running = episodes
        act()  # Unwatched, since a policy's first step may load or compile its model.
        with expecting_beats():
            while running:
                for episode in running:
                    beat()
                    episode.step()
                if running := [episode for episode in running if episode.running]:
                    act()
        return [
            EpisodeRecord(e.seed, e.steps, names, e.returns.tolist(), list(map(dict, e.events)))
            for e, names in zip(episodes, policies, strict=True)
        ]
