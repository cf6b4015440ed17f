"""Asks scripted teachers for advice in a worker's environments, and lets them play some seats."""

import random
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from substrates_rl._util.seeds import derive_seed
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.text import action_names
from substrates_rl.config.guard import CELLS
from substrates_rl.config.teaching import TeachingSettings
from substrates_rl.errors import InputError
from substrates_rl.rollout.environments import Environments
from substrates_rl.rollout.hooks import Briefing, Hook, Step
from substrates_rl.specs import ArraySpec
from substrates_rl.teachers.adviser import Adviser, advice_fields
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


class TeachingSpec(NamedTuple):
    settings: TeachingSettings
    actions: int

    @property
    def fields(self) -> Mapping[str, ArraySpec]:
        return advice_fields(self.actions)

    def build(self, environments: Environments, briefing: Briefing) -> Hook:
        return ScriptedAdviser(self.settings, environments, briefing)


class ScriptedAdviser(Adviser):
    """A seat that a teacher plays does not learn. Every episode keeps one seat that does."""

    def __init__(
        self, settings: TeachingSettings, environments: Environments, briefing: Briefing
    ) -> None:
        super().__init__(environments, briefing)
        self.schedule, self._partners = settings.schedule, settings.partners
        adapter, self._roles = environments.spec.adapter, environments.spec.seating.roles
        self._kind, self._sight = teacher_of(adapter.substrate.name), Sight(adapter)
        self._options = adapter.substrate.option_defaults() | dict(
            adapter.substrate.changes.options
        )
        self._names = action_names(adapter.substrate.action_set)
        self._actions = {name: action for action, name in enumerate(self._names)}
        self._teachers: dict[int, dict[int, Teacher]] = {}  # By environment and agent.

    def begin_episodes(self, envs: list[int]) -> None:
        environments, roles = self.environments, self._roles
        for env in envs:
            seed = environments.episodes.seeds[env]
            chance = random.Random(derive_seed(seed, "teachers"))
            game = self._sight.board, self._options, roles, seed, chance
            agents = np.flatnonzero(environments.playing[:, env]).tolist()
            learner, self._teachers[env] = chance.choice(agents), {}
            for agent in agents:
                if is_partner := agent != learner and chance.random() < self._partners:
                    environments.hand_over(agent, env)
                role = roles[environments.seats[agent, env]]
                self._teachers[env][agent] = self._kind(SeatBriefing(*game, role, is_partner))

    def advise(self, step: Step) -> np.ndarray | float:
        return self.probabilities(step.actions)

    def probabilities(self, actions: np.ndarray) -> np.ndarray | float:
        """Also writes the actions of the seats that teachers play into `actions` [agent, env]."""
        if not (self.weight or self._partners):
            return 0.0
        episodes, seats = self.environments.episodes, self.environments.seats.tolist()
        advice = np.zeros((*actions.shape, len(self._actions)))
        numbers = {key: episodes.batch.observe(key).tolist() for key in _keys_of(self._kind)}
        numbers["ACTION"] = np.array(self._names)[episodes.actions].tolist()
        stacks, steps = self._stacks(), episodes.steps.tolist()
        for env, teachers in self._teachers.items():
            for agent, teacher in teachers.items():
                if not (self.weight or teacher.seat.is_partner):
                    continue
                known = {key: values[env][seats[agent][env]] for key, values in numbers.items()}
                names = teacher.advise(MapView(self._sight, stacks[agent][env], known, steps[env]))
                for name in names:
                    advice[agent, env, self._actions[name]] += 1 / len(names)
                if teacher.seat.is_partner:
                    name = teacher.seat.chance.choice(names or self._names)
                    actions[agent, env] = self._actions[name]
        return advice

    def _stacks(self) -> list[list[list[int]]]:
        """Returns each cell's stack, [agent, env, cell]."""
        seen = self.environments.observations
        frames, tiles = seen.frames[CELLS], seen.tiles().get(CELLS)
        stacks = self._sight.stacks(frames if tiles is None else tiles)
        stacks = stacks if tiles is None else stacks.take(frames)
        return stacks.reshape(*frames.shape[:2], -1).tolist()
