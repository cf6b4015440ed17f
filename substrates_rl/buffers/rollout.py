"""A buffer for one update's experience, split into sequences for recurrent training.

The recurrent state is stored only where a sequence starts. It is a list of arrays of any shapes
and types, so the buffer works with any core.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import torch

from substrates_rl.buffers.shared import SharedArrays
from substrates_rl.errors import InputError
from substrates_rl.specs import ArraySpec

_FLOAT, _INDEX, _FLAG = np.dtype(np.float32), np.dtype(np.int64), np.dtype(np.bool_)
_SCALARS = {
    "playing": _FLAG,  # The agent has a seat in this episode. If not, the step is masked out.
    "first": _FLAG,  # The observation is an episode's first.
    "previous_action": _INDEX,
    "action": _INDEX,
    "log_prob": _FLOAT,
    "value": _FLOAT,
    "reward": _FLOAT,
    "last": _FLAG,  # The action ended the episode, by termination or by truncation.
    "bootstrap": _FLOAT,  # Where an episode or the rollout ends: the next observation's value.
    "advantage": _FLOAT,
    "target": _FLOAT,
}


class Minibatch(NamedTuple):
    fields: dict[str, torch.Tensor]  # [agent, time, sequence, ...]
    state: list[torch.Tensor]  # [agent, sequence, ...], before each sequence's first step


def rollout_specs(
    agents: int,
    steps: int,
    envs: int,
    sequence_length: int,
    observations: Mapping[str, ArraySpec],
    state: Sequence[ArraySpec],
) -> dict[str, ArraySpec]:
    """Returns the spec of every array in a `RolloutBuffer` with these arguments."""
    if min(agents, steps, envs, sequence_length) < 1 or steps % sequence_length:
        raise InputError(
            f"a buffer needs sizes above 0, and a sequence_length that divides steps; it got "
            f"{agents=}, {steps=}, {envs=}, {sequence_length=}."
        )
    per_step = {**observations, **{name: ArraySpec((), d) for name, d in _SCALARS.items()}}
    specs = {
        name: ArraySpec((agents, steps, envs, *shape), np.dtype(dtype))
        for name, (shape, dtype) in per_step.items()
    }
    starts = steps // sequence_length
    for index, (shape, dtype) in enumerate(state):
        specs[f"state.{index}"] = ArraySpec((agents, starts, envs, *shape), np.dtype(dtype))
    return specs


class RolloutBuffer:
    """One rollout of all agents, in shared memory. `buffer[name]` is [agent, time, env, ...].

    Besides the observations, it always has the scalar fields `playing`, `first`, `previous_action`,
    `action`, `log_prob`, `value`, `reward`, `last`, `bootstrap`, `advantage` and `target`.

    Args:
        agents: The number of agents.
        steps: The number of steps of each environment.
        envs: The number of environments.
        sequence_length: The number of steps in a training sequence.
        observations: The spec of each observation, for one seat.
        state: The spec of each leaf of the recurrent state, for one seat. Leaf i is stored as
            `buffer["state.i"]`, [agent, steps / sequence_length, env, ...].

    Raises:
        InputError: If a size is below 1, or `sequence_length` does not divide `steps`.
    """

    def __init__(
        self,
        agents: int,
        steps: int,
        envs: int,
        sequence_length: int,
        observations: Mapping[str, ArraySpec],
        state: Sequence[ArraySpec],
    ) -> None:
        specs = rollout_specs(agents, steps, envs, sequence_length, observations, state)
        self.steps, self.envs, self.sequence_length = steps, envs, sequence_length
        self.sequences = steps // sequence_length * envs  # For each agent.
        self._fields = [*observations, *_SCALARS]
        self._state_names = [name for name in specs if name not in self._fields]
        self.memory = SharedArrays(specs)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.memory[name]

    def write(self, time: int, envs: slice, fields: Mapping[str, np.ndarray]) -> None:
        """Stores one step of some environments.

        Args:
            time: The step's index in the rollout.
            envs: The environments to write.
            fields: Arrays by field name, each [agent, env, ...].
        """
        for name, values in fields.items():
            self.memory[name][:, time, envs] = values

    def write_state(self, time: int, envs: slice, state: Sequence[np.ndarray]) -> None:
        """Stores the recurrent state if a sequence starts at `time`, and otherwise does nothing.

        Args:
            time: The step's index in the rollout.
            envs: The environments to write.
            state: The leaves of the state before that step, each [agent, env, ...].
        """
        if time % self.sequence_length == 0:
            for name, leaf in zip(self._state_names, state, strict=True):
                self.memory[name][:, time // self.sequence_length, envs] = leaf

    def played_sequences(self) -> np.ndarray:
        """Finds the sequences in which each agent had a seat for at least one step.

        Returns:
            bool [agent, sequence]. Sequence `i × envs + env` starts at step `i × sequence_length`.
        """
        playing = self.memory["playing"]
        by_sequence = playing.reshape(len(playing), -1, self.sequence_length, self.envs)
        return by_sequence.any(2).reshape(len(playing), -1)

    def sequences_on(self, device: str | torch.device = "cpu") -> "Sequences":
        """Returns the rollout as tensors from which a learner gathers minibatches.

        Args:
            device: Where the tensors go. On the CPU they share the buffer's memory. A GPU gets one
                copy, and minibatches are gathered there.

        Returns:
            The rollout's sequences, numbered as in `played_sequences`.
        """

        def rows(name: str) -> torch.Tensor:
            """[agent × time × env, ...]. Few torch operations take uint16, hence the view."""
            array = self.memory[name]
            array = array.view(np.int16) if array.dtype == np.uint16 else array
            return torch.from_numpy(array).flatten(0, 2).to(device)

        fields = {name: rows(name) for name in self._fields}
        return Sequences(self, fields, [rows(name) for name in self._state_names])


class Sequences:
    """Gathers minibatches from a rollout.

    Row i of a result holds the sequences numbered `order[i]` of the agent `agents[i]`.
    """

    def __init__(
        self, buffer: RolloutBuffer, fields: dict[str, torch.Tensor], state: list[torch.Tensor]
    ) -> None:
        self._buffer, self._fields, self._state = buffer, fields, state
        self._device = fields["first"].device

    def minibatch(self, agents: np.ndarray, order: np.ndarray) -> Minibatch:
        steps = self._steps(agents, order)
        starts = torch.from_numpy(agents[:, None] * self._buffer.sequences + order).to(self._device)
        return Minibatch(
            {name: _take(source, steps) for name, source in self._fields.items()},
            [_take(source, starts) for source in self._state],
        )

    def field(self, name: str, agents: np.ndarray, order: np.ndarray) -> torch.Tensor:
        return _take(self._fields[name], self._steps(agents, order))

    def _steps(self, agents: np.ndarray, order: np.ndarray) -> torch.Tensor:
        envs, length = self._buffer.envs, self._buffer.sequence_length
        firsts = (
            agents[:, None] * self._buffer.steps + order // envs * length
        ) * envs + order % envs
        return torch.from_numpy(firsts[:, None] + envs * np.arange(length)[:, None]).to(
            self._device
        )


def _take(source: torch.Tensor, index: torch.Tensor) -> torch.Tensor:
    taken = source.index_select(0, index.flatten()).unflatten(0, index.shape)
    return taken.int() & 0xFFFF if taken.dtype == torch.int16 else taken
