"""One official model, stepped for a batch of seats."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from scenarios.bots.ops import torch_dtype
from scenarios.bots.program import Builder, Program
from scenarios.bots.saved_model import SavedModel, Signature, TreePath
from scenarios.bots.tracing import trace
from scenarios.spec import ScenarioError

BotState = list[torch.Tensor]  # The random key, then the model's own state; each [seat, ...].


class BotModel:
    """`inputs` gives the shape and type of what `step` reads.

    Its keys are observation names, and those of `step_type`, `reward` and `discount` that are used.
    """

    def __init__(self, folder: Path) -> None:
        saved = SavedModel(folder)
        self.sha256 = saved.sha256
        # step(key, timestep, state) -> (key, ((action, extras), state))
        self.inputs = {
            str(path[-1]): (spec.shape, torch_dtype(spec.dtype))
            for path, spec in saved.step.inputs.items()
            if path[:2] == (0, 1)
        }
        state = [path[2:] for path in saved.step.inputs if path[:2] == (0, 2)]
        action = next(path for path in saved.step.outputs if path[:2] == (1, 0))
        self._start = _compile(saved, saved.initial_state, [(0,), *((1, *p) for p in state)])
        self._step = _compile(saved, saved.step, [action, (0,), *((1, 1, *p) for p in state)])

    def initial_state(self, seeds: Sequence[int]) -> BotState:
        """Seeds have 32 bits, and make the key `[0, seed]` as they do upstream."""
        return self._start(torch.tensor([[0, seed] for seed in seeds]))

    def empty_inputs(self, seats: int) -> dict[str, np.ndarray]:
        return {
            k: torch.empty(seats, *shape, dtype=d).numpy() for k, (shape, d) in self.inputs.items()
        }

    def step(self, inputs: Mapping[str, np.ndarray], state: BotState) -> tuple[list[int], BotState]:
        """`inputs` are `empty_inputs`, filled. They are copied, for the state may keep one."""
        tensors = [torch.from_numpy(inputs[key].copy()) for key in self.inputs]
        actions, *state = self._step(state[0], *tensors, *state[1:])
        return actions.flatten().tolist(), state


def _compile(saved: SavedModel, signature: Signature, wanted: list[TreePath]) -> Program:
    builder = Builder()
    try:
        _, *others = signature.inputs.values()
        arguments = [builder.key_input()]
        arguments += [builder.input(spec.shape, torch_dtype(spec.dtype)) for spec in others]
        results = trace(saved.functions, signature.function.signature.name, builder, arguments)
    except NotImplementedError as error:
        raise ScenarioError(
            f"the model {saved.path} uses {error}, which substrates-rl cannot run yet."
        ) from error
    by_path = dict(zip(signature.outputs, results, strict=True))
    return builder.finish([by_path[path] for path in wanted])
