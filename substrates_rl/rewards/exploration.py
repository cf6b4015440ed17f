"""Pays the bonuses of the `[shaping]` table, on top of any training reward."""

import collections
import math
from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from substrates_rl._util.nesting import flattened
from substrates_rl._util.wording import shown
from substrates_rl.config.schema import Config
from substrates_rl.config.shaping import ShapingSettings
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.events import EventAmounts, detailed_events, parse_event_pattern
from substrates_rl.engine.level import Level
from substrates_rl.engine.substrate import Substrate
from substrates_rl.rollout.environments import Environments
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.players.episodes import Episode

_MEMORY_STEPS = 200  # What "lately" means.
_MOST_LISTED = 20  # Values in a message.
_NOT_NOVEL = ("zap", "sanctioning", "set_sanctioning_level", "removal_due_to_sanctioning")


class _RecentCounts:
    """Counts that decay with time."""

    def __init__(self) -> None:
        self._counts: dict[Hashable, tuple[float, int]] = collections.defaultdict(lambda: (0.0, 0))

    def add(self, key: Hashable, step: int) -> float:
        count, since = self._counts[key]
        count = 1 + count * (1 - 1 / _MEMORY_STEPS) ** (step - since)
        self._counts[key] = count, step
        return count


class EpisodeShaping:
    """The bonuses of one episode."""

    def __init__(self, settings: ShapingSettings, episode: Episode, level: Level) -> None:
        self._settings, self._episode, self._level = settings, episode, level
        self._hints, self._counts = EventAmounts(settings.hints), _RecentCounts()
        self._places, self._worth = self._read_places(), self._read_worth()

    def pay(self) -> list[float]:
        """Returns each seat's bonus for the step just taken."""
        settings, episode = self._settings, self._episode
        bonuses = [0.0] * len(episode.rewards)
        for amount, seat in self._hints.of(episode.raw_events):
            for own in range(len(bonuses)) if seat is None else (seat,):
                bonuses[own] += amount
        if settings.mix and any(bonuses):
            mean = sum(bonuses) / len(bonuses)
            bonuses = [own + settings.mix * (mean - own) for own in bonuses]
        for name, details, seat in detailed_events(episode.raw_events if settings.novelty else ()):
            if name.partition(".")[0] not in _NOT_NOVEL:
                count = self._counts.add((seat, name, details), episode.steps)
                bonuses[seat] += settings.novelty / count
        if settings.stock:
            before, self._worth = self._worth, self._read_worth()
            bonuses = (bonuses + self._worth - before).tolist()
        before_places, self._places = self._places, self._read_places()
        for seat, (old, new) in enumerate(zip(before_places, self._places, strict=True)):
            if _distance(old, new) == 1:  # A longer move is a respawn.
                bonuses[seat] += self._for_moving(seat, old, new)
        return bonuses

    def _for_moving(self, seat: int, old: Sequence[int], new: Sequence[int]) -> float:
        settings, bonus = self._settings, 0.0
        if settings.roaming:
            bonus += settings.roaming / self._counts.add((seat, *new), self._episode.steps) ** 2
        if settings.approach and (others := self._places[:seat] + self._places[seat + 1 :]):
            before, after = (min(_distance(own, other) for other in others) for own in (old, new))
            bonus += settings.approach * (before - after)
        return bonus

    def _read_places(self) -> list[list[int]]:
        is_needed = self._settings.roaming or self._settings.approach
        return self._level.observe_all("POSITION").tolist() if is_needed else []

    def _read_worth(self) -> np.ndarray:
        stock = self._settings.stock
        return self._level.observe_all("INVENTORY") @ stock if stock else np.zeros(0)


def _distance(a: Sequence[int], b: Sequence[int]) -> int:
    return abs(a[0] - b[0]) + abs(a[1] - b[1])


def check_shaping(settings: ShapingSettings, substrate: Substrate) -> list[str]:
    """Returns the observations that the bonuses read.

    Raises:
        InputError: If they need an event, a field or an observation that is not there.
    """
    if settings.hints and (known := substrate.event_fields()):
        for name, fields in map(parse_event_pattern, settings.hints):
            if name not in known:
                raise unknown_name(f"event in {substrate.name}:", name, known.keys())
            for field in sorted(fields.keys() - known[name]):
                raise unknown_name(f"field of {name}:", field, known[name])
    needs = {"POSITION": settings.roaming or settings.approach, "INVENTORY": settings.stock}
    keys = [key for key, is_needed in needs.items() if is_needed]
    for key in (own for own in keys if own not in substrate.observation_specs):
        bonus = "stock" if key == "INVENTORY" else "roaming and approach"
        raise InputError(f"{substrate.name} has no {key}; leave {bonus} out of [shaping].")
    if settings.stock and (shape := substrate.observation_specs["INVENTORY"].shape) != (
        len(settings.stock),
    ):
        raise InputError(
            f"shaping.stock needs a number for each of the {math.prod(shape)} items in INVENTORY, "
            f"unlike {list(settings.stock)}."
        )
    return keys


def refuse_idle_events(config: Config, substrate: Substrate) -> None:
    """Raises an `InputError` if a hint or an event bonus could never be paid in this game."""
    patterns = dict.fromkeys(config.shaping.hints, "shaping.hints")
    for option in ("bonus", "fading") if config.reward == "event_bonus" else ():
        if isinstance(table := config.reward_options.get(option), Mapping):
            patterns |= dict.fromkeys(flattened(dict(table)), f"reward_options.{option}")
    if not patterns:
        return
    games = [substrate]
    if config.early_options:
        options = config.substrate_options | config.early_options
        games.append(load_substrate(config.substrate, options, config.map))
    roles = substrate.check_roles(config.roles, config.players)
    if not (
        known := [events for game in games if (events := game.possible_events(roles)) is not None]
    ):
        return
    for pattern, key in patterns.items():
        name, conditions = parse_event_pattern(pattern)
        problem = f"{key} has {pattern!r}, which never occurs in {shown(substrate.name)}"
        if not any(name in events for events in known):
            raise InputError(f"{problem}. Its events are: {', '.join(sorted(known[0])) or 'none'}.")
        for field, value in conditions.items():
            calls = [call for events in known for call in events.get(name, {}).get(field, ())]
            if calls and not any(call.allow(value) for call in calls):
                raise _idle_value(problem, field, value, {x for call in calls for x in call.listed})


def _idle_value(problem: str, field: str, value: str, listed: set[str]) -> InputError:
    if len(listed) > _MOST_LISTED:
        return InputError(f"{problem}: {unknown_name(field, value, listed)}")
    return InputError(f"{problem}: {field} is {' or '.join(sorted(listed)) or 'a number'}.")


class ShapingRunner:
    def __init__(self, settings: ShapingSettings, environments: Environments) -> None:
        self._settings, self._environments = settings, environments
        self._episodes = [self._begin(column) for column in range(len(environments.episodes))]

    def __call__(self, weight: float) -> np.ndarray:
        """Returns the bonuses [agent, env] of the step just taken."""
        return weight * self._environments.by_agent([own.pay() for own in self._episodes])

    def restart(self, ended: np.ndarray) -> None:
        for column in np.flatnonzero(ended).tolist():
            self._episodes[column] = self._begin(column)

    def _begin(self, column: int) -> EpisodeShaping:
        own = self._environments
        return EpisodeShaping(self._settings, own.episodes[column], own.levels[column])
