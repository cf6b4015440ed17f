"""The two interfaces of a reward term: for one environment at a time, and for a batch of them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl.engine.events import Event, EventKind, EventKinds, Events
from substrates_rl.errors import InputError

PerAgent = float | Sequence[float]


@dataclasses.dataclass(frozen=True, slots=True)
class Transition:
    """One step of one environment. The seat axis includes the co-players' seats.

    Attributes:
        rewards: The substrate's rewards, as any earlier terms left them, [seat].
        actions: The actions taken, [seat].
        events: The step's events, as (name, seat) pairs. The seat is None if no player is named.
        observations: The keys in `Reward.observe`, after the step, each [seat, ...].
        agents: The index of the agent in each seat, or -1 for a co-player, [seat].
        share_done: The share of the run's budget that was used before this rollout.
        event_arrays: The events with their fields, for a subclass of a built-in term.
    """

    rewards: np.ndarray
    actions: np.ndarray
    events: Sequence[Event]
    observations: Mapping[str, np.ndarray]
    agents: np.ndarray
    share_done: float = 0.0
    event_arrays: Events | None = None

    def count(self, event: str) -> np.ndarray:
        """Counts each seat's occurrences of an event in this step.

        Args:
            event: The event's name as in the metrics, such as "zap.source".

        Returns:
            The counts, [seat]. Events that name no player are not counted.
        """
        seats = [seat for name, seat in self.events if name == event and seat is not None]
        return np.bincount(seats, minlength=len(self.rewards))


class Reward:
    """Base class for reward terms, which change the substrate's rewards in learning.

    A reward is built as `Reward(agents, **options)`, once for each environment.

    Args:
        agents: The number of agents in the population. It is kept as `self.agents`.

    Attributes:
        observe: The observation keys to put in `Transition.observations`. Privileged keys are
            allowed, and are recorded with the run.
    """

    observe: Sequence[str] = ()

    def __init__(self, agents: int) -> None:
        self.agents = agents

    def per_agent(self, value: PerAgent) -> np.ndarray:
        """Broadcasts an option to one value for each agent.

        Args:
            value: One number for all agents, or one for each.

        Returns:
            A read-only array [agent]. Index it with `step.agents` to get each seat's value.

        Raises:
            InputError: If `value` is a sequence whose length is not the number of agents.
        """
        values = np.array(value, float)
        if values.shape not in ((), (self.agents,)):
            raise InputError(
                f"give one number, or one for each of {self.agents} agents, not {value}."
            )
        return np.broadcast_to(values, self.agents)

    def reset(self) -> None:
        """Starts an episode. Override it to initialise per-episode state."""

    def __call__(self, step: Transition) -> np.ndarray:
        """Computes the training rewards for one step.

        Args:
            step: The step just taken.

        Returns:
            A finite reward for each seat, [seat]. Those of co-players are ignored.
        """
        raise NotImplementedError


class Transitions(NamedTuple):
    """One step of a batch of environments. It is a `Transition` with [env] as the first axis.

    Attributes:
        rewards: As the earlier terms left them, [env, seat].
        actions: [env, seat].
        events: The step's events, as arrays.
        observations: The keys in `observe`, after the step, each [env, seat, ...].
        agents: [env, seat].
        steps: The steps of each episode so far, with this one, [env].
        share_done: The share of the run's budget that was used before this rollout.
    """

    rewards: np.ndarray
    actions: np.ndarray
    events: Events
    observations: Mapping[str, np.ndarray]
    agents: np.ndarray
    steps: np.ndarray
    share_done: float


class BatchedReward(Reward):
    """A term that serves all of a worker's environments at once, as the built-in ones do.

    It can also be called as a plain `Reward`, so that a subclass may override that call.

    Args:
        agents: The number of agents in the population.

    Attributes:
        patterns: The events that it names, which the substrate must have.
        event_fields: The fields that it needs beside events' details, or None for names alone.
    """

    patterns: Sequence[str] = ()
    event_fields: Sequence[str] | None = None
    _steps_alone = 0

    def allocate(self, envs: int, seats: int) -> None:
        """Makes its state. This is called once, before any episode.

        Args:
            envs: The number of environments.
            seats: The number of seats in each.
        """

    def restart(self, envs: list[int], observations: Mapping[str, np.ndarray]) -> None:
        """Starts new episodes.

        Args:
            envs: The environments that have one.
            observations: The keys in `observe`, for all environments.
        """

    def apply(self, steps: Transitions) -> np.ndarray:
        """Computes the training rewards for one step.

        Args:
            steps: The step just taken.

        Returns:
            The rewards, [env, seat].
        """
        raise NotImplementedError

    def reset(self) -> None:
        self._steps_alone = 0

    def __call__(self, step: Transition) -> np.ndarray:
        seen = {key: values[None] for key, values in step.observations.items()}
        if not self._steps_alone:
            self.allocate(1, len(step.rewards))
            self.restart([0], seen)
            self._kinds = EventKinds()
        self._steps_alone += 1
        events = step.event_arrays or self._kinds.numbered(
            (0, x, EventKind(n)) for n, x in step.events
        )
        rewards, actions, agents = (
            np.asarray(x)[None] for x in (step.rewards, step.actions, step.agents)
        )
        count = np.array([self._steps_alone])
        return self.apply(
            Transitions(rewards, actions, events, seen, agents, count, step.share_done)
        )[0]


def check_shares(term: str, **options: PerAgent) -> None:
    for name, value in options.items():
        if not 0 <= np.min(value) <= np.max(value) <= 1:
            raise InputError(f"the {name} of {term} must be from 0 to 1, not {value}.")
