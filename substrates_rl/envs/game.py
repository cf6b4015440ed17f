"""The core of the three environment APIs: a scenario whose focal seats the caller plays."""

import collections
import functools
import os
import secrets
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict, Unpack

import numpy as np

from scenarios.spec import BUILT_IN_NAMES, RANDOM, Scenario
from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.text import action_names
from substrates_rl.config.game import GameSettings, game_settings
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.engine.catalogue import LAB2D_PLAYERS, load_substrate
from substrates_rl.engine.level import Outcome
from substrates_rl.errors import InputError
from substrates_rl.players import bot_files, selection
from substrates_rl.players.background import Backgrounds
from substrates_rl.players.episodes import Episodes
from substrates_rl.players.foreign import PolicyPopulation
from substrates_rl.players.match import Match
from substrates_rl.players.policy import Policy
from substrates_rl.players.policy_team import checked_action
from substrates_rl.players.populations import PopulationLike, load_players
from substrates_rl.players.sources import player_source
from substrates_rl.plugins.trust import Trust


class TestSetWarning(UserWarning):
    """An official scenario, which is part of the test set, was opened as an environment."""

    __test__ = False  # Keeps pytest from collecting it as a test class.


class Options(TypedDict, total=False):
    """Keyword options of `make`, `parallel_env` and `gym_env`.

    The first four are `AdapterSpec` fields. With no seed, episodes differ from run to run.
    """

    sprite_size: int
    rescale: str
    observe: Sequence[str] | None
    allow_privileged: bool
    seed: int | None
    bots: str | os.PathLike[str] | None
    trust: Trust
    substrate_options: Mapping[str, Any] | None
    players: int | None
    map: str | os.PathLike[str] | None


def find_game(name: selection.Choice, roles: Sequence[str] | None, options: Options) -> Scenario:
    """Resolves a name to a scenario. A substrate gives the one in which every seat is focal."""
    given = game_settings(*map(options.get, GameSettings.model_fields))
    name = os.fspath(name) if isinstance(name, os.PathLike) and Path(name).suffix == ".py" else name
    if isinstance(name, str) and not _names_a_scenario(name.strip().lower()):
        substrate = load_substrate(name)
        if roles is not None:
            roles, given = substrate.check_roles(roles, given.players), given.replace(players=None)
        return selection.ScenarioFinder(substrate.name, roles, given=given).find("self_play")
    if roles is not None:
        raise InputError("a scenario fixes its roles; leave `roles` out, or name a substrate.")
    return selection.ScenarioFinder(given=given).find(name)


def _names_a_scenario(name: str) -> bool:
    if name in LAB2D_PLAYERS:
        return False
    ending = name.rpartition(":")[2]
    return name.endswith(".toml") or ending in BUILT_IN_NAMES or name.rpartition("_")[2].isdigit()


class Game:
    def __init__(
        self,
        scenario: Scenario,
        only_seat: int | None = None,
        others: PopulationLike = RANDOM,
        **options: Unpack[Options],
    ) -> None:
        """Loads the players. With `only_seat`, `others` fills the remaining focal seats."""
        self._arguments = scenario, only_seat, others, dict(options)
        self.reseed(options.pop("seed", None))
        bots, trust = bot_files.bots_folder(options.pop("bots", None)), options.pop("trust", ())
        given: dict[str, Any] = {
            k: x for k, x in options.items() if k not in GameSettings.model_fields
        }
        spec = AdapterSpec(**given)
        if isinstance(others, Policy):
            others = PolicyPopulation({"others": others}, observation=spec)
        self._others = None if only_seat is None else load_players(others, trust)
        self._backgrounds, self._is_closed = Backgrounds(bots, trust), False
        self.seats = scenario.focal_seats if only_seat is None else [only_seat]
        self._match = self._new_match()
        self.adapter = Adapter(self._match.substrate, spec, scenario.roles)
        self.roles = [scenario.roles[seat] for seat in self.seats]
        self.actions = len(self._match.substrate.action_set)
        self.action_names = action_names(self._match.substrate.action_set)
        self._started: Episodes | None = None
        self._history: list[np.ndarray] = []  # Every seat's actions in this episode.
        self.adapter.check_roles(scenario.roles)
        if scenario.official:
            warnings.warn(
                f"{scenario.name} is an official test scenario: training on it is training on the "
                "test set, and forfeits comparable scores. Train on the substrate instead.",
                TestSetWarning,
                stacklevel=3,
            )

    def __getstate__(self) -> dict[str, Any]:
        """Stores the seed and the actions for a copy to replay, as engines cannot be pickled."""
        return {
            "arguments": self._arguments,
            "seeds": (self._seed, self._episodes),
            "episode": self._started and (self._started.seeds[0], self._history),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        *arguments, options = state["arguments"]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TestSetWarning)
            Game.__init__(self, *arguments, **options)
        self._seed, self._episodes = state["seeds"]
        if state["episode"]:
            seed, history = state["episode"]
            started = self._start(seed)
            for actions in history:
                self._advance(started, slice(None), actions)

    @property
    def running(self) -> bool:
        return self._started is not None and self._started.running.item()

    def reseed(self, seed: int | None) -> None:
        if not isinstance(seed, int | np.integer | None):
            raise InputError(f"seed must be a whole number or None, not {seed!r}.")
        self._seed = None if seed is None else int(seed)
        self._episodes = 0

    def reset(self) -> list[dict[str, np.ndarray]]:
        # With no seed, each episode draws one, so that copies of an environment differ.
        stream = secrets.randbits(63) if self._seed is None else self._seed
        self._episodes += 1
        return self._observe(self._start(derive_seed(stream, "env", self._episodes - 1)))

    def step(
        self, actions: Sequence[Any]
    ) -> tuple[list[dict[str, np.ndarray]], np.ndarray, Outcome]:
        """Advances one step. Actions, observations and rewards have one item per focal seat."""
        if self._started is None or not self.running:
            raise InputError("no episode is running; call reset() first.")
        count = len(actions) if isinstance(actions, Sequence) or np.ndim(actions) else None
        if count != len(self.seats) or isinstance(actions, Mapping):
            raise InputError(f"step takes a list of {len(self.seats)} actions, not {actions!r}.")
        chosen = [checked_action(a, self.actions, f"player {i}") for i, a in enumerate(actions)]
        self._advance(started := self._started, self.seats, chosen)
        rewards, outcome = (
            started.batch.rewards[0].take(self.seats),
            Outcome(started.outcomes.item()),
        )
        return self._observe(started), rewards, outcome

    def events(self) -> list[dict[str, int]]:
        """Counts the last step's events for each focal seat, with those that name no player."""
        events = self._started.batch.events.named(0) if self._started else []
        return [
            dict(collections.Counter(e.name for e in events if e.seat in (seat, None)))
            for seat in self.seats
        ]

    def render(self) -> np.ndarray:
        """Draws the whole map, for display. As an agent's input it would be privileged."""
        if self._started is None:
            raise InputError("there is nothing to render; call reset() first.")
        level = self._started.batch.level(0, max(self._started.sprite_sizes))
        return level.observe("WORLD.RGB", 0)

    @functools.cached_property
    def world(self) -> Adapter:
        """The adapter for WORLD.RGB at the agents' sprite size. It needs `allow_privileged`."""
        spec = self.adapter.spec.replace(observe=["WORLD.RGB"])
        return Adapter(self._match.substrate, spec, self._match.scenario.roles)

    def state(self) -> np.ndarray:
        world = self.world
        if self._started is None:
            raise InputError("there is no state yet; call reset() first.")
        return world.read(self._started.batch.level(0, world.engine_sprite_size), "WORLD.RGB", 0)

    def close(self) -> None:
        self._abandon()
        self._is_closed = self._match.has_policy_objects
        self._match.close()

    def _new_match(self) -> Match:
        scenario, agents = self._arguments[0], None
        if self._others is not None:
            agents = player_source(self._others, load_substrate(*scenario.game), scenario.roles)
        return Match(scenario, agents, self._backgrounds, open_seats=self.seats)

    def _start(self, seed: int) -> Episodes:
        if self._is_closed:  # A closed environment may be reset, and then needs new policies.
            self._match, self._is_closed = self._new_match(), False
        self._abandon()
        self._started = self._match.start([seed], also_sizes=[self.adapter.engine_sprite_size])
        return self._started

    def _abandon(self) -> None:
        if self._started:
            self._started.close()
        self._started, self._history = None, []

    def _advance(self, started: Episodes, seats: Any, actions: Any) -> None:
        started.act()
        (chosen := started.actions[0])[seats] = actions
        self._history.append(chosen.copy())
        started.step()

    def _observe(self, started: Episodes) -> list[dict[str, np.ndarray]]:
        level = started.batch.level(0, self.adapter.engine_sprite_size)
        return self.adapter.observe_seats(level, self.seats)
