"""`export`: writes a population as ONNX files, with a Policy that runs them."""

import contextlib
import copy
import importlib.util
import io
import json
import logging
import os
import warnings
from importlib import resources
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tree
from torch import nn

from substrates_rl._util import files
from substrates_rl.adapters.adapter import Adapter
from substrates_rl.adapters.relabelling import relabelling
from substrates_rl.adapters.text import action_names
from substrates_rl.config.guard import CELLS
from substrates_rl.engine.catalogue import load_substrate
from substrates_rl.engine.level import FULL_SPRITE_SIZE
from substrates_rl.errors import InputError
from substrates_rl.networks.custom_core import initial_leaves
from substrates_rl.networks.network import Network
from substrates_rl.players.populations import PopulationLike, load_players
from substrates_rl.players.selection import official_for
from substrates_rl.plugins.trust import Trust
from substrates_rl.runs.marks import ATLAS_FILE, EXPORT_FORMAT, MANIFEST_FILE, POLICY_FILE
from substrates_rl.runs.population import Population

_TYPES = {"RGB": "uint8", CELLS: "int64"}  # All other observations are float32.


def export(population: PopulationLike, out: str | os.PathLike[str], *, trust: Trust = ()) -> Path:
    """Writes a run's agents in a form that plays in stock Melting Pot, without this package.

    Args:
        population: A `Run`, a `Population`, or a run's path.
        out: A new folder. It gets `policy.py`, `population.json` and an ONNX file for each network.
        trust: The user's files that the run may import. The export does not need them.

    Returns:
        The folder.

    Raises:
        InputError: If `out` is not empty, the agents need what stock Melting Pot does not show, a
            user's module cannot be traced, or the ONNX packages are not installed.
    """
    if not all(map(importlib.util.find_spec, ("onnx", "onnxscript"))):
        raise InputError("export needs the ONNX packages: pip install 'substrates-rl[export]'.")
    source, folder = load_players(population, trust), Path(out).expanduser()
    if not isinstance(source, Population):
        raise InputError("only a run's trained agents can be exported.")
    _check_exportable(source)
    if folder.is_dir() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty; choose another --out.")
    network, contents = source.network, {}
    roles: dict[str, list[str]] = {}
    for number in sorted(set(source.networks)):
        agents = [agent for agent, index in enumerate(source.networks) if index == number]
        roles[name := source.names[agents[0]]] = sorted({source.roles[agent] for agent in agents})
        contents[f"{name}.onnx"] = _as_onnx(network, source.weights[agents[0]])
    if CELLS in network.adapter.keys:
        np.savez_compressed(arrays := io.BytesIO(), **_atlas_arrays(network.adapter))
        contents[ATLAS_FILE] = arrays.getvalue()
    contents[MANIFEST_FILE] = json.dumps(_manifest(source, roles), indent=2).encode()
    contents[POLICY_FILE] = resources.files(__package__).joinpath("standalone.py").read_bytes()
    files.make_folder(folder)
    for name, data in contents.items():
        files.write_atomically(folder / name, data)
    return folder


class _OneStep(nn.Module):
    """One agent's adapter and network, for one step of one seat."""

    def __init__(self, network: Network, weights: torch.Tensor) -> None:
        super().__init__()
        self._network, self.agent = network, copy.deepcopy(network.modules)
        self.agent.load_state_dict(network.layout.views(weights), strict=False)
        self._start = self.agent.core.initial_state()

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        network, agent, keys = self._network, self.agent, self._network.adapter.keys
        seen, (previous_action, first, *state) = (
            dict(zip(keys, inputs, strict=False)),
            inputs[len(keys) :],
        )
        counts = [seen[key].reshape(1, -1) for key in network.adapter.vector_keys]
        counts = [n.sign() * n.abs().log1p() for n in counts]  # ONNX lacks `copysign`.
        grids = [
            encoder(view.as_input(self._rescaled(key, seen[key])))
            for (key, view), encoder in zip(network.views.items(), agent.encoders, strict=True)
        ]
        x = torch.cat(grids or counts, -1)
        for layer in agent.mlp:
            x = network.activation(layer(x))
        chosen = (torch.arange(network.actions) == previous_action[:, None]) & ~first[:, None]
        state = [
            torch.where(first.view(1, *[1] * new.ndim), new.detach(), old)
            for new, old in zip(tree.flatten(self._start), state, strict=True)
        ]
        x, after = agent.core(
            torch.cat([x, *counts, chosen.float()], -1), tree.unflatten_as(self._start, state)
        )
        probabilities = network.behaviour.log_probs(agent.policy(x)).exp()
        return probabilities, agent.value(x)[:, 0], *(leaf.clone() for leaf in tree.flatten(after))

    def _rescaled(self, key: str, frames: torch.Tensor) -> torch.Tensor:
        factor = FULL_SPRITE_SIZE // self._network.adapter.spec.sprite_size
        if key == CELLS or factor == 1:
            return frames
        blocks = frames.float().unflatten(2, (-1, factor)).unflatten(1, (-1, factor))
        return (blocks.sum((2, 4)) / factor**2 + 0.5).floor()


def _check_exportable(source: Population) -> None:
    if source.privileged:
        raise InputError(
            f"{source.path} sees privileged observations, which stock Melting Pot does not give "
            "to a policy. Export a run that was trained without them."
        )
    if source.network.adapter.engine_sprite_size != FULL_SPRITE_SIZE and source.network.views:
        raise InputError(
            f"{source.path} sees small sprites as the engine draws them, and those cannot be "
            "computed from stock Melting Pot's pixels. Train with --rescale area, or at "
            "--sprite-size 8."
        )


def _atlas_arrays(adapter: Adapter) -> dict[str, Any]:
    """Has the sprites of every official scenario's seats, with the agents' ids for their labels."""
    atlas, substrate = adapter.atlas, adapter.substrate
    scenarios = official_for(substrate.name) if adapter.legend.labels_other_seats else []
    for roles in dict.fromkeys(scenario.roles for scenario in scenarios):
        atlas = atlas.seated(load_substrate(substrate.name), roles)
    arrays = atlas.arrays()
    return arrays | {"labels": relabelling(atlas, adapter.legend)[arrays["labels"]]}


def _observations(network: Network) -> dict[str, dict[str, Any]]:
    """The model's inputs, with RGB as stock Melting Pot gives it."""
    shapes = {key: list(spec.shape) for key, spec in network.adapter.specs.items()}
    if view := network.views.get("RGB"):
        shapes["RGB"] = [view.rows * FULL_SPRITE_SIZE, view.columns * FULL_SPRITE_SIZE, 3]
    return {
        key: {"shape": shape, "dtype": _TYPES.get(key, "float32")} for key, shape in shapes.items()
    }


def _manifest(source: Population, roles: dict[str, list[str]]) -> dict[str, Any]:
    network = source.network
    return {
        "format_version": EXPORT_FORMAT,
        "substrate": source.substrate,
        "agent_steps": source.agent_steps,
        "trained_with_bots": source.trained_with_bots,
        "provenance": source.provenance.as_dict(),
        "roles": roles,
        "cell_names": network.adapter.legend.cell_names or None,
        "labels_other_seats": network.adapter.legend.labels_other_seats,
        "action_names": action_names(network.adapter.substrate.action_set),
        "observations": _observations(network),
        "state": [
            {"shape": [1, *spec.shape], "dtype": spec.dtype.name} for spec in network.state_specs()
        ],
    }


def _as_onnx(network: Network, weights: torch.Tensor) -> bytes:
    inputs = {
        key: torch.from_numpy(np.zeros([1, *spec["shape"]], spec["dtype"]))
        for key, spec in _observations(network).items()
    }
    inputs |= {
        "previous_action": torch.zeros(1, dtype=torch.int64),
        "first": torch.ones(1, dtype=torch.bool),
    }
    state = {
        f"state_{i}": leaf[None].clone()
        for i, leaf in enumerate(initial_leaves(network.modules.core))
    }
    logger = logging.getLogger("torch.onnx")
    with warnings.catch_warnings(), contextlib.ExitStack() as stack:
        warnings.simplefilter("ignore")
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.ERROR)
        step, arguments = _OneStep(network, weights).eval(), (*inputs.values(), *state.values())
        try:
            # Broken into torch's basic operations first, as ONNX lacks many of the others.
            program = torch.onnx.export(
                torch.export.export(step, arguments).run_decompositions(),
                input_names=[*inputs, *state],
                output_names=["probabilities", "value", *(f"next_{name}" for name in state)],
                dynamo=True,
                verbose=False,
            )
        except RuntimeError as error:
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise InputError(
                f"torch cannot convert {network.settings.encoder} with {network.settings.core} to "
                f"ONNX: {cause} Use plain operations, with no branches on a tensor's values."
            ) from error
    assert program is not None
    model = program.model_proto
    for node in model.graph.node:  # Each holds a stack trace, with this machine's paths.
        del node.metadata_props[:]
    return model.SerializeToString()
