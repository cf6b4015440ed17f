"""Each agent's past steps, in one ring of rows for each environment.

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

FINAL = "final."  # Before a key: a rollout's field for the observation that an episode ended on.
UNSEEN = np.inf  # The priority of a sequence with steps that no learner has met.
_FLOAT, _ACTION, _FLAG = np.dtype(np.float32), np.dtype(np.int16), np.dtype(np.bool_)
_SCALARS = {
    "playing": _FLAG,  # The agent acted. It did not in a last observation's row, or if it sat out.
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
    observations: Mapping[str, ArraySpec]  # One seat's, as is the state.
    state: Sequence[ArraySpec]

    def specs(self) -> dict[str, ArraySpec]:
        steps = (self.agents, self.rows, self.envs)
        starts = (self.agents, self.rows // self.sequence_length, self.envs)
        specs = {
            key: ArraySpec(steps + own.shape, own.dtype) for key, own in self.observations.items()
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
    """The further fields of a rollout that is bound for a replay."""
    return {FINAL + key: own for key, own in observations.items()} | {
        "terminal": ArraySpec((), _FLAG)
    }


class Replay:
    """In memory that workers share. An agent's sequence `slot × envs + env` starts at that slot."""

    def __init__(self, shape: ReplayShape) -> None:
        self.shape = shape
        self.memory = SharedArrays(shape.specs())
        self._state_names = [f"state.{index}" for index in range(len(shape.state))]

    def __getitem__(self, name: str) -> np.ndarray:
        return self.memory[name]

    @property
    def steps(self) -> int:
        """The rows in use, of all agents."""
        return self.shape.agents * int(self["written"].clip(max=self.shape.rows).sum())

    def append(self, rollout: RolloutBuffer) -> None:
        """`rollout` has the fields of `ending_specs`, and the state before every step."""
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

    def learnable(self, agent: int) -> np.ndarray:
        """[sequence]: whether it has a usable step."""
        shape = self.shape
        played = np.roll(self["playing"][agent], -shape.burn_in, 0)
        played = played.reshape(-1, shape.sequence_length, shape.envs)
        starts = self._starts(np.arange(len(played))[:, None], np.arange(shape.envs))
        first_played = starts + shape.burn_in + played.argmax(1)
        return (played.any(1) & (first_played + 1 < self["written"])).ravel()

    def windows(self, agents: np.ndarray, sequences: np.ndarray) -> Windows:
        """Row i of the result holds the `sequences[i]` of the agent `agents[i]`."""
        shape = self.shape
        slots, envs = np.divmod(sequences, shape.envs)
        offsets = np.arange(shape.burn_in + shape.sequence_length + 1)[:, None]
        positions = self._starts(slots, envs)[:, None] + offsets
        index = agents[:, None, None], positions % shape.rows, envs[:, None]
        observations = {key: self[key][index] for key in shape.observations}
        fields = {name: self[name][index] for name in _SCALARS}
        state = [self[name][agents[:, None], slots, envs] for name in self._state_names]

        # At the cursor and past it lie older rows, of another trajectory.
        is_stored = positions < self["written"][envs][:, None]
        steps, following = slice(shape.burn_in, -1), slice(shape.burn_in + 1, None)
        usable = (fields["playing"] & is_stored)[:, steps] & is_stored[:, following]
        goes_on = np.zeros_like(usable)
        goes_on[:, :-1] = (usable & ~fields["first"][:, steps])[:, 1:]
        return Windows(observations, **fields, state=state, usable=usable, goes_on=goes_on)

    def _starts(self, slots: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """How many rows were written before each slot's; negative for a slot that is empty."""
        newest = self["written"][envs] - 1
        return newest - (newest - slots * self.shape.sequence_length) % self.shape.rows
