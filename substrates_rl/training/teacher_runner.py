"""Asks scripted teachers for advice in a worker's environments, and lets them play some seats."""

import random

import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.text import action_names
from substrates_rl.config.guard import CELLS
from substrates_rl.config.teaching import TeachingSettings
from substrates_rl.envs.vector import Environments, EnvironmentSpec
from substrates_rl.errors import InputError
from substrates_rl.teachers.choice import teacher_of
from substrates_rl.teachers.teacher import SeatBriefing, Teacher
from substrates_rl.teachers.view import MapView, Sight

_PLACE = "POSITION", "ORIENTATION"


def check_teaching(settings: TeachingSettings, adapter: Adapter) -> list[str]:
    """Returns the observations that the teacher reads.

    Raises:
        InputError: If the substrate has no teacher or another map, or CELLS is not observed.
    """
    if not settings.is_used:
        return []
    teacher = teacher_of(adapter.substrate.name)
    if adapter.substrate.changes.map:
        raise InputError("a teacher knows only its substrate's own map; leave one of them out.")
    if CELLS not in adapter.keys:
        raise InputError("a teacher reads CELLS; add --encoder attention, or leave [teaching] out.")
    return _keys_of(teacher)


def _keys_of(teacher: type[Teacher]) -> list[str]:
    return [*_PLACE * teacher.knows_place, *teacher.observe]


class TeacherRunner:
    """A seat that a teacher plays does not learn. Every episode keeps one seat that does."""

    def __init__(
        self, settings: TeachingSettings, spec: EnvironmentSpec, environments: Environments
    ) -> None:
        self._settings, self._environments, self._roles = settings, environments, spec.seating.roles
        substrate = spec.adapter.substrate
        self._kind, self._sight = teacher_of(substrate.name), Sight(spec.adapter)
        self._options = substrate.option_defaults() | dict(substrate.changes.options)
        self._names = action_names(substrate.action_set)
        self._actions = {name: own for own, name in enumerate(self._names)}
        self._teachers = [self._begin(column) for column in range(len(environments.episodes))]

    def advise(self, weight: float, actions: np.ndarray) -> np.ndarray:
        """Returns action probabilities [agent, env, action], times the weight of their loss.

        It writes the teachers' own seats' actions into `actions` [agent, env].
        """
        environments, keys = self._environments, _keys_of(self._kind)
        advice = np.zeros((*actions.shape, len(self._actions)), np.float32)
        if not (weight or self._settings.partners):
            return advice
        stacks, seats = self._stacks(), environments.seats.tolist()
        for column, (level, episode) in enumerate(
            zip(environments.levels, environments.episodes, strict=True)
        ):
            numbers = {key: level.observe_all(key).tolist() for key in keys}
            numbers["ACTION"] = [self._names[own] for own in episode.actions.tolist()]
            for agent, teacher in self._teachers[column].items():
                if not (weight or teacher.seat.is_partner):
                    continue
                own = {key: values[seats[agent][column]] for key, values in numbers.items()}
                names = teacher.advise(
                    MapView(self._sight, stacks[agent][column], own, episode.steps)
                )
                for name in names:
                    advice[agent, column, self._actions[name]] += weight / len(names)
                if teacher.seat.is_partner:
                    name = teacher.seat.chance.choice(names or self._names)
                    actions[agent, column] = self._actions[name]
        return advice

    def restart(self, ended: np.ndarray) -> None:
        for column in np.flatnonzero(ended).tolist():
            self._teachers[column] = self._begin(column)

    def _stacks(self) -> list[list[list[int]]]:
        """Returns each cell's stack, [agent, env, cell]."""
        seen = self._environments.observations
        frames, tiles = seen.frames[CELLS], seen.tiles().get(CELLS)
        stacks = self._sight.stacks(frames if tiles is None else tiles)
        stacks = stacks if tiles is None else stacks.take(frames)
        return stacks.reshape(*frames.shape[:2], -1).tolist()

    def _begin(self, column: int) -> dict[int, Teacher]:
        """Returns the new episode's teachers, by agent."""
        environments, roles, teachers = self._environments, self._roles, {}
        seed = environments.episodes[column].seed
        chance = random.Random(derive_seed(seed, "teachers"))
        game = self._sight.board, self._options, roles, seed, chance
        agents = np.flatnonzero(environments.playing[:, column]).tolist()
        learner = chance.choice(agents)
        for agent in agents:
            is_partner = agent != learner and chance.random() < self._settings.partners
            environments.playing[agent, column] = not is_partner
            role = roles[environments.seats[agent, column]]
            teachers[agent] = self._kind(SeatBriefing(*game, role, is_partner))
        return teachers
