"""Loads a run's trained agents, with the adapter that they were trained with."""

import copy
import dataclasses
import hashlib
import json
import os
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import dm_env
import numpy as np
import torch

from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.batch import ObservationBatch
from substrates_rl.adapters.legend import Legend
from substrates_rl.adapters.text import action_names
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
from substrates_rl.plugins.identity import digest, sources_of
from substrates_rl.plugins.references import without_folder
from substrates_rl.plugins.run_reference import RunReference
from substrates_rl.plugins.trust import Trust, trusted
from substrates_rl.runs.checkpoint import Checkpoint, load_checkpoint
from substrates_rl.runs.marks import Marks
from substrates_rl.runs.migrations.checkpoints import legend_before_format_3
from substrates_rl.runs.transfer import fitting_adapter
from substrates_rl.runtime.threads import one_thread


class Population:
    """A checkpoint's trained agents. `load_population` builds one, and `len` counts its agents.

    Attributes:
        path: The path that it was loaded with.
        reference: That path, split into the run and the step, or the zoo's substrate.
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
        trained_with_bots: Whether official bots took part in its training, at any remove.
        provenance: What went into its training.
        seconds: The seconds of training.
        sources: The hashes of the code and the co-players that it was trained with.
        weights_sha256: The hash of its checkpoint's weights.
        network: The agents' architecture.
        weights: Each agent's flat weights, [agent, size].
        networks: Each agent's network, counted from 0. Agents that share one have equal weights.
        has_values: Whether the networks' own value heads were trained.
    """

    def __init__(
        self, path: str | os.PathLike[str], trust: Trust = (), checkpoint: Checkpoint | None = None
    ) -> None:
        self.reference = RunReference.parse(path)
        checkpoint = checkpoint or load_checkpoint(self.reference)
        config = checkpoint.config
        self.path = Path(self.reference)
        self.checkpoint_path = checkpoint.path
        self.substrate: str = trusted(config["substrate"], checkpoint.user_files, trust)
        self.substrate_options: dict[str, Any] = config.get("substrate_options", {})
        self.map: str | None = config.get("map")
        self.config = config
        self.roles: tuple[str, ...] = tuple(checkpoint.agent_roles)
        self.seat_roles: tuple[str, ...] = tuple(config["roles"])
        self.provenance, self.sources = checkpoint.provenance, checkpoint.sources
        self.trained_with_bots = self.provenance.trained_with_bots
        self.privileged_in_training = self.provenance.privileged_in_training
        self.weights_sha256 = checkpoint.weights_sha256()
        self.names = tuple(f"agent_{agent}" for agent in range(len(self.roles)))
        self.agent_steps, self.seconds = checkpoint.agent_steps, checkpoint.seconds
        self.observation = AdapterSpec(**config["observation"])
        self.privileged = checkpoint.privileged or self.observation.privileged
        settings = NetworkSettings(**trusted(config["network"], checkpoint.user_files, trust))
        substrate = load_substrate(self.substrate, self.substrate_options, self.map)
        legend = legend_of(checkpoint, substrate)
        adapter = Adapter(substrate, self.observation, self.seat_roles, legend)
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
        adapter = self.network.adapter
        shown = adapter.legend  # They are given the game's own labels, and relabel them.
        if CELLS in adapter.keys:
            labels = adapter.atlas.legend
            shown = dataclasses.replace(shown, cell_names=labels.cell_names, images=labels.images)
        marks = Marks(
            self.substrate,
            (),
            tuple(action_names(adapter.substrate.action_set)),
            {key: spec.shape for key, spec in adapter.specs.items()},
            shown,
            self.agent_steps,
            self.provenance,
            self.privileged,
        )
        return {
            name: AgentPolicy(self.network, weights, dataclasses.replace(marks, roles=(role,)))
            for name, role, weights in zip(self.names, self.roles, self.weights, strict=True)
        }

    def playing(self, substrate: Substrate, roles: Sequence[str] | None = None) -> "Population":
        """Fits the same agents to another substrate, a variant, or other seats.

        Args:
            substrate: A loaded substrate, such as an environment's `adapter.substrate`.
            roles: Each seat's role, which decides the labels in CELLS.

        Returns:
            A population that shares these weights.

        Raises:
            InputError: If an observation, a label or an action does not fit. The message names it.
        """
        network, home = self.network, self.network.adapter.substrate
        is_home = (home.name, home.changes) == (substrate.name, substrate.changes)
        keeps_labels = not roles or tuple(roles) == self.seat_roles or CELLS not in network.views
        if is_home and keeps_labels:
            return self
        adapter = fitting_adapter(network.adapter, substrate, str(self.path), roles)
        moved = copy.copy(self)
        moved.network = Network(adapter, network.settings, behaviour=network.behaviour)
        return moved

    def sha256(self) -> str:
        """Returns the hash of the agents' weights."""
        return hashlib.sha256(self.weights.numpy().tobytes()).hexdigest()

    def content_sha256(self) -> str:
        """Returns a hash of everything that decides how the agents play."""
        network = self.network
        layers = network.settings.model_dump(mode="json")
        parts = [
            self.sha256(),
            self.roles,
            {key: without_folder(value) for key, value in layers.items()},
            sorted(map(digest, sources_of(layers).values())),
            self.observation.model_dump(mode="json"),
            dataclasses.asdict(network.adapter.legend),
            repr(network.behaviour),
        ]
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()

    def __len__(self) -> int:
        return len(self.names)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "weights": self.weights.numpy()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, weights=torch.from_numpy(state["weights"]))


def load_population(run: str | os.PathLike[str], trust: Trust = ()) -> Population:
    """Loads a run's trained agents.

    Args:
        run: A run's folder (for its newest checkpoint), a checkpoint file, RUN@STEP, RUN@best
            or zoo:SUBSTRATE.
        trust: The user's files or classes that the run may use for its substrate, encoder and
            core. No other file is imported.

    Returns:
        The population.

    Raises:
        InputError: If there is no such checkpoint, it is damaged, it needs a file that is not
            trusted, or its weights do not fit the network.
    """
    return Population(run, trust)


def legend_of(checkpoint: Checkpoint, home: Substrate) -> Legend:
    """Returns what the ids of a checkpoint's agents stand for. `home` is the game of its run."""
    spec, roles = AdapterSpec(**checkpoint.config["observation"]), checkpoint.config["roles"]
    return checkpoint.legend or legend_before_format_3(Adapter(home, spec, roles))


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
        value = np.array(observation[key], dtype, order="C")
        if key == CELLS and value.max() >= len(adapter.cell_ids):
            raise InputError(
                "these CELLS are of another game, or of other seats; fit the agents to them with "
                "population.playing(env.adapter.substrate, roles)."
            )
        return adapter.cell_ids[value] if key == CELLS else value
