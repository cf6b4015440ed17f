"""A replay buffer of each agent's past steps, with one ring of rows for each environment.

A row is a step. A truncated episode gets one more row, for its last observation, so each ring has
its own cursor. The recurrent state is kept every `sequence_length` rows, where windows start:

    | burn-in | sequence_length steps to learn from | one observation to bootstrap from |
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from substrates_rl.buffers.rollout import RolloutBuffer
from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.specs import ArraySpec

FINAL = "final."  # The prefix of the rollout fields that hold an episode's last observation.
UNSEEN = np.inf  # The priority of a sequence with steps that have not been trained on.
_FLOAT, _ACTION, _FLAG = np.dtype(np.float32), np.dtype(np.int16), np.dtype(np.bool_)
_SCALARS = {
    "playing": _FLAG,  # The agent acted. False in a last observation's row, or if it sat out.
    "first": _FLAG,
    "previous_action": _ACTION,
    "action": _ACTION,
    "log_prob": _FLOAT,  # Under the behaviour that chose the action.
    "reward": _FLOAT,
    "terminal": _FLAG,  # The action ended the episode, and not by a time limit.
}


class ReplayShape(NamedTuple):
    agents: int
    rows: int  # In each ring; a multiple of `sequence_length`.
    envs: int
    sequence_length: int
    burn_in: int
    observations: Mapping[str, ArraySpec]  # This and `state` have one seat's shapes.
    state: Sequence[ArraySpec]

    def specs(self) -> dict[str, ArraySpec]:
        steps = (self.agents, self.rows, self.envs)
        starts = (self.agents, self.rows // self.sequence_length, self.envs)
        specs = {
            key: ArraySpec(steps + spec.shape, spec.dtype)
            for key, spec in self.observations.items()
        }
        specs |= {name: ArraySpec(steps, dtype) for name, dtype in _SCALARS.items()}
        for index, leaf in enumerate(self.state):
            specs[f"state.{index}"] = ArraySpec(starts + leaf.shape, leaf.dtype)
        written = ArraySpec((self.envs,), np.dtype(np.int64))
        return specs | {"priority": ArraySpec(starts, _FLOAT), "written": written}


class Windows(NamedTuple):
    """Sequences drawn from a replay, [agent, burn_in + sequence_length + 1, sequence, ...]."""

    observations: dict[str, np.ndarray]
    playing: np.ndarray
    first: np.ndarray
    previous_action: np.ndarray
    action: np.ndarray
    log_prob: np.ndarray
    reward: np.ndarray
    terminal: np.ndarray
    state: list[np.ndarray]  # [agent, sequence, ...], before each window's first row
    # These two are [agent, sequence_length, sequence], for the steps after the burn-in.
    usable: np.ndarray  # The agent acted, and the step's result is stored.
    goes_on: np.ndarray  # The next step is usable too, and is of the same episode.


def ending_specs(observations: Mapping[str, ArraySpec]) -> dict[str, ArraySpec]:
    """Returns the extra rollout fields that a replay needs: last observations and `terminal`."""
    return {FINAL + key: spec for key, spec in observations.items()} | {
        "terminal": ArraySpec((), _FLAG)
    }


class Replay:
    """A replay buffer in shared memory.

    An agent's sequence number `slot × envs + env` starts at row `slot × sequence_length`.
    """

    def __init__(self, shape: ReplayShape) -> None:
        self.shape = shape
        self.memory = SharedArrays(shape.specs())
        self._state_names = [f"state.{index}" for index in range(len(shape.state))]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.memory[name]

    @property
    def steps(self) -> int:
        """The number of rows in use, summed over agents."""
        return self.shape.agents * int(self["written"].clip(max=self.shape.rows).sum())

    def append(self, rollout: RolloutBuffer) -> None:
        """Appends a rollout that has the fields of `ending_specs` and every step's state."""
        shape, length = self.shape, self.shape.sequence_length
        truncated = rollout["last"][0] & ~rollout["terminal"][0]
        for env, written in enumerate(self["written"].tolist()):
            times = np.arange(rollout.steps).repeat(1 + truncated[:, env])
            is_final = np.diff(times, prepend=-1) == 0
            positions = written + np.arange(len(times))
            self["written"][env] += len(times)
            times, is_final, positions = (x[-shape.rows :] for x in (times, is_final, positions))
            rows, ends = positions % shape.rows, times[is_final]
            final = {key: rollout[FINAL + key][:, ends, env] for key in shape.observations}
            final |= {"previous_action": rollout["action"][:, ends, env]}
            for name in (*shape.observations, *_SCALARS):
                values = rollout[name][:, times, env]
                values[:, is_final] = final.get(name, 0)
                self[name][:, rows, env] = values
            starts = positions % length == 0
            for name in self._state_names:
                self[name][:, rows[starts] // length, env] = rollout[name][:, times[starts], env]
            # A row completes the step before it, which lies in a window that started earlier.
            touched = (positions - 1 - shape.burn_in) % shape.rows // length
            self["priority"][:, touched, env] = UNSEEN

    def break_off(self) -> None:
        """Ends each ring's open episode, whose next observation will never come.

        Its newest row then serves only to bootstrap the step before it, as after a truncation.
        """
        for env, written in enumerate(self["written"].tolist()):
            row = (written - 1) % self.shape.rows
            self["playing"][:, row, env] &= self["terminal"][:, row, env]

    def learnable(self, agent: int) -> np.ndarray:
        """Returns whether each of the agent's sequences has a usable step, [sequence]."""
        shape = self.shape
        played = np.roll(self["playing"][agent], -shape.burn_in, 0)
        played = played.reshape(-1, shape.sequence_length, shape.envs)
        starts = self._starts(np.arange(len(played))[:, None], np.arange(shape.envs))
        first_played = starts + shape.burn_in + played.argmax(1)
        return (played.any(1) & (first_played + 1 < self["written"])).ravel()

    def windows(self, agents: np.ndarray, sequences: np.ndarray) -> Windows:
        """Gathers the windows of `sequences` [agent, sequence]. Row i is from `agents[i]`."""
        shape = self.shape
        slots, envs = np.divmod(sequences, shape.envs)
        offsets = np.arange(shape.burn_in + shape.sequence_length + 1)[:, None]
        positions = self._starts(slots, envs)[:, None] + offsets
        index = agents[:, None, None], positions % shape.rows, envs[:, None]
        observations = {key: self[key][index] for key in shape.observations}
        fields = {name: self[name][index] for name in _SCALARS}
        state = [self[name][agents[:, None], slots, envs] for name in self._state_names]

        # Rows at or past the cursor are older, and belong to another trajectory.
        is_stored = positions < self["written"][envs][:, None]
        steps, following = slice(shape.burn_in, -1), slice(shape.burn_in + 1, None)
        usable = (fields["playing"] & is_stored)[:, steps] & is_stored[:, following]
        goes_on = np.zeros_like(usable)
        goes_on[:, :-1] = (usable & ~fields["first"][:, steps])[:, 1:]
        return Windows(observations, **fields, state=state, usable=usable, goes_on=goes_on)

    def _starts(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Returns how many rows were written before each slot's first; negative if it is empty."""
        newest = self["written"][envs] - 1
        return newest - (newest - slots * self.shape.sequence_length) % self.shape.rows
