"""One official model, stepped for a batch of seats."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch

from scenarios.bots.fusion import FusedProgram
from scenarios.bots.ops import torch_dtype
from scenarios.bots.program import Builder, Program
from scenarios.bots.saved_model import SavedModel, Signature, TreePath
from scenarios.bots.tracing import trace
from scenarios.bots.vision import find_vision
from scenarios.spec import ScenarioError

BotState = list[torch.Tensor]  # The random key, then the model's own state; each [seat, ...].


class BotModel:
    """A bot's SavedModel, compiled to torch.

    Attributes:
        inputs: The shape and type of each array that `step` reads. The keys are observation names,
            and whichever of `step_type`, `reward` and `discount` the model uses.
        sha256: The hash of the model's file.
        vision: Its first layers as a lookup, or None if they are not the usual ones.

    Raises:
        ScenarioError: If the model is missing or damaged, or uses something unsupported.
    """

    def __init__(self, folder: Path) -> None:
        saved = SavedModel(folder)
        self.sha256 = saved.sha256
        try:
            self._compile(saved)
        except NotImplementedError as error:
            raise ScenarioError(
                f"the model {saved.path} uses {error}, which substrates-rl cannot run. Play its "
                "scenarios with Melting Pot's own evaluation, under TensorFlow."
            ) from error

    def _compile(self, saved: SavedModel) -> None:
        # step(key, timestep, state) -> (key, ((action, extras), state))
        self.inputs = {
            str(path[-1]): (spec.shape, torch_dtype(spec.dtype))
            for path, spec in saved.step.inputs.items()
            if path[:2] == (0, 1)
        }
        state = [path[2:] for path in saved.step.inputs if path[:2] == (0, 2)]
        action = next(path for path in saved.step.outputs if path[:2] == (1, 0))
        self._start = _program(saved, saved.initial_state, [(0,), *((1, *p) for p in state)])
        self._step = _program(saved, saved.step, [action, (0,), *((1, 1, *p) for p in state)])
        self.vision = None
        self._rest: FusedProgram | Program | None = None  # After `vision`; fused on first use.
        if "RGB" in self.inputs and self.inputs["RGB"][1] == torch.uint8:
            position = 1 + list(self.inputs).index("RGB")
            self.vision = find_vision(self._step, position, self.inputs["RGB"][0])

    def initial_state(self, seeds: Sequence[int]) -> BotState:
        """Seeds have 32 bits, and make the key `[0, seed]` as they do upstream."""
        return self._start(torch.tensor([[0, seed] for seed in seeds]))

    def empty_inputs(self, seats: int) -> dict[str, np.ndarray]:
        return {
            k: torch.empty(seats, *shape, dtype=d).numpy() for k, (shape, d) in self.inputs.items()
        }

    def step(
        self,
        inputs: Mapping[str, np.ndarray],
        state: BotState,
        features: torch.Tensor | None = None,
    ) -> tuple[list[int], BotState]:
        """Returns each seat's action and the new state.

        Args:
            inputs: Filled `empty_inputs`.
            state: From `initial_state`, or from the last step.
            features: From `vision`, in place of `inputs["RGB"]`.
        """
        given = {} if features is None else {"RGB": features}
        # Copied, because the new state may hold a reference to one.
        tensors = [
            given[k] if k in given else torch.from_numpy(inputs[k].copy()) for k in self.inputs
        ]
        arguments = [state[0], *tensors, *state[1:]]
        if given and self._rest is None:
            assert self.vision
            try:
                self._rest = FusedProgram(self.vision.rest, [x[:1] for x in arguments])
            except NotImplementedError:
                self._rest = self.vision.rest
        actions, *state = (self._rest if given and self._rest else self._step)(*arguments)
        return actions.flatten().tolist(), state


def _program(saved: SavedModel, signature: Signature, wanted: list[TreePath]) -> Program:
    builder = Builder()
    _, *others = signature.inputs.values()
    arguments = [builder.key_input()]
    arguments += [builder.input(spec.shape, torch_dtype(spec.dtype)) for spec in others]
    results = trace(saved.functions, signature.function.signature.name, builder, arguments)
    by_path = dict(zip(signature.outputs, results, strict=True))
    return builder.finish([by_path[path] for path in wanted])
