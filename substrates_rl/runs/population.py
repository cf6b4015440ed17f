"""Loads a run's trained agents, with the adapter that they were trained with."""

import copy
import hashlib
import os
import random
from pathlib import Path
from typing import Any

import dm_env
import numpy as np
import torch

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.algorithms.rules import play_behaviour
from substrates_rl.config.guard import CELLS, REWARD
from substrates_rl.config.observation import AdapterSpec
from substrates_rl.config.sections import NetworkSettings
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.substrate import Substrate
from substrates_rl.errors import InputError
from substrates_rl.networks.actor import Actor, Memory, fresh_memory
from substrates_rl.networks.network import TRAINING_ONLY, Network
from substrates_rl.networks.rows import network_of
from substrates_rl.plugins.trust import Trust, trusted
from substrates_rl.runs.checkpoint import Checkpoint, load_checkpoint
from substrates_rl.runs.marks import Marks
from substrates_rl.runs.transfer import fitting_adapter
from substrates_rl.runtime.threads import one_thread


class Population:
    """A checkpoint's trained agents. `load_population` builds one, and `len` counts its agents.

    Attributes:
        path: The path that it was loaded with.
        checkpoint_path: The checkpoint file that was read.
        substrate: The substrate that it was trained on.
        substrate_options: The options of the game that it was trained on.
        map: The text of that game's map, or None for the substrate's own.
        config: The run's stored config, as plain data.
        names: Each agent's name: `agent_0`, `agent_1` and so on.
        roles: Each agent's role.
        seat_roles: Each seat's role in training, including co-players' seats.
        observation: The `AdapterSpec` that it was trained with.
        agent_steps: The agent steps of training.
        privileged: Whether the agents see a privileged observation.
        privileged_in_training: The privileged keys that a reward or a head saw.
        trained_with_bots: Whether official bots were co-players.
        network: The agents' architecture.
        weights: Each agent's flat weights, [agent, size].
        networks: Each agent's network, counted from 0. Agents that share one have equal weights.
        has_values: Whether the networks' own value heads were trained.
    """

    def __init__(self, path: Path, trust: Trust = (), checkpoint: Checkpoint | None = None) -> None:
        checkpoint = checkpoint or load_checkpoint(path)
        config = checkpoint.config
        self.path = path
        self.checkpoint_path = checkpoint.path
        self.substrate: str = trusted(config["substrate"], checkpoint.user_files, trust)
        self.substrate_options: dict[str, Any] = config.get("substrate_options", {})
        self.map: str | None = config.get("map")
        self.config = config
        self.roles: tuple[str, ...] = tuple(checkpoint.agent_roles)
        self.seat_roles: tuple[str, ...] = tuple(config["roles"])
        self.trained_with_bots = checkpoint.trained_with_bots
        self.privileged_in_training = tuple(checkpoint.privileged_in_training)
        self.names = tuple(f"agent_{agent}" for agent in range(len(self.roles)))
        self.agent_steps = checkpoint.agent_steps
        self.observation = AdapterSpec(**config["observation"])
        self.privileged = checkpoint.privileged or self.observation.privileged
        settings = NetworkSettings(**trusted(config["network"], checkpoint.user_files, trust))
        substrate = load_substrate(self.substrate, self.substrate_options, self.map)
        adapter = Adapter(substrate, self.observation, self.seat_roles)
        self.network = Network(adapter, settings, behaviour=play_behaviour(config))
        playing = {
            name: w for name, w in checkpoint.weights.items() if not name.startswith(TRAINING_ONLY)
        }
        self.weights = agent_rows(self.network, playing, checkpoint.groups)
        # A centralised critic, or an off-policy one, leaves the value head as it was built.
        self.has_values = bool(checkpoint.weights["value.bias"].any())
        self.networks = tuple(network_of(checkpoint.groups))

    @property
    def policies(self) -> dict[str, "AgentPolicy"]:
        """Each agent as a Policy, by name. They need observations made with `observation`."""
        marks = Marks(self.privileged, self.trained_with_bots, self.privileged_in_training)
        rows = zip(self.names, self.weights, strict=True)
        return {name: AgentPolicy(self.network, weights, marks) for name, weights in rows}

    def playing(self, substrate: Substrate) -> "Population":
        """Fits the same agents to another substrate, or a variant.

        Args:
            substrate: A loaded substrate, such as an environment's `adapter.substrate`.

        Returns:
            A population that shares these weights.

        Raises:
            InputError: If an observation or an action does not fit. The message names it.
        """
        network, home = self.network, self.network.adapter.substrate
        if (home.name, home.changes) == (substrate.name, substrate.changes):
            return self
        adapter = fitting_adapter(network.adapter, substrate, str(self.path))
        moved = copy.copy(self)
        moved.network = Network(adapter, network.settings, behaviour=network.behaviour)
        return moved

    def sha256(self) -> str:
        """Returns the hash of the agents' weights."""
        return hashlib.sha256(self.weights.numpy().tobytes()).hexdigest()

    def __len__(self) -> int:
        return len(self.names)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "weights": self.weights.numpy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, weights=torch.from_numpy(state["weights"]))


def load_population(run: str | os.PathLike[str], trust: Trust = ()) -> Population:
    """Loads a run's trained agents.

    Args:
        run: A run's folder (for its newest checkpoint), a checkpoint file, RUN@STEP or RUN@best.
        trust: The user's files or classes that the run may use for its substrate, encoder and
            core. No other file is imported.

    Returns:
        The population.

    Raises:
        InputError: If there is no such checkpoint, it is damaged, it needs a file that is not
            trusted, or its weights do not fit the network.
    """
    return Population(Path(run).expanduser(), trust)


@one_thread()
def agent_rows(
    network: Network, named: dict[str, torch.Tensor], groups: list[list[int]]
) -> torch.Tensor:
    """Flattens a checkpoint's named tensors, each [network, ...], to rows [agent, size]."""
    for name in sorted({*named, *network.layout.shapes}):
        shape = network.layout.shapes.get(name)
        if shape is None or name not in named or _trailing(named[name], len(shape)) != shape:
            raise InputError(
                f"the checkpoint's weights do not fit the network at {name!r}; "
                "use the encoder file and the content that the run was trained with."
            )
    return network.layout.flatten(named)[network_of(groups)]


def _trailing(tensor: torch.Tensor, dimensions: int) -> torch.Size:
    return tensor.shape[tensor.ndim - dimensions :]


class AgentPolicy:
    """One trained agent. Each episode's sampling is seeded from Python's global `random`."""

    @one_thread()
    def __init__(self, network: Network, weights: torch.Tensor, marks: Marks) -> None:
        self.marks = marks
        self._network = network
        self._weights = weights[None]
        self._observations = ObservationBatch(network.adapter, (1, 1), network.settings.fast_path)
        self._actor = Actor(network, self._weights)

    @one_thread()
    def __reduce__(self) -> tuple[Any, ...]:
        return AgentPolicy, (self._network, self._weights[0].clone(), self.marks)

    def initial_state(self) -> tuple[Memory, int]:
        return fresh_memory(self._network, 1, 1), random.getrandbits(64)

    @one_thread()
    def step(
        self, timestep: dm_env.TimeStep, prev_state: tuple[Memory, int]
    ) -> tuple[int, tuple[Memory, int]]:
        if self._observations.trim_dictionaries():
            self._actor = Actor(self._network, self._weights)
        seen = {REWARD: timestep.reward or 0.0, **timestep.observation}
        self._observations.write((0, 0), lambda key: self._checked(seen, key))
        memory, seed = prev_state
        stream = random.Random(seed)
        decision = self._actor.act(self._observations, memory, np.array([[stream.random()]]))
        return int(decision.action[0, 0]), (decision.memory, stream.getrandbits(64))

    def close(self) -> None:
        pass

    def _checked(self, observation: Any, key: str) -> np.ndarray:
        adapter = self._network.adapter
        shape, dtype = adapter.specs[key]
        if key == CELLS and key not in observation and "RGB" in observation:
            return adapter.cells(observation["RGB"])
        if key not in observation or np.shape(observation[key]) != shape:
            raise InputError(
                f"this agent needs the observation {key} with shape {shape}; build the "
                f"environment with its spec: make(..., **dict(population.observation))."
            )
        return np.array(observation[key], dtype, order="C")
