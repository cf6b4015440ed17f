"""How a network runs an encoder: `encoder.bind(weights, mode)` gives its fastest `Form` there.

Every form computes what the module's `forward` does, for a stack of agents. To add a fast form,
subclass `Form` and return it from the encoder's `bind`.
"""

import enum
from collections.abc import Callable

import numpy as np
import torch
from torch import nn

from encoders.contract import Encoder, View
from encoders.stacked import TileFrames, Weights, split_agents, with_rows


class Mode(enum.Enum):
    """What a form may use. In all but PLAIN, frames are tile ids."""

    PLAIN = enum.auto()  # Only the module's `forward`.
    TORCH = enum.auto()  # Any of torch's operations, as on a GPU.
    LEARNING = enum.auto()  # The CPU's compiled kernels too.
    ACTING = enum.auto()  # Also kept tables: the weights are fixed, and the dictionary only grows.

    @property
    def has_kernels(self) -> bool:
        return self in (Mode.LEARNING, Mode.ACTING)


class Form:
    """An encoder with the weights of a stack of agents. Only `__call__` must be defined."""

    takes_groups = False  # Whether `act` follows any `groups`, and not only the agent axis.

    def __call__(self, frames: TileFrames) -> torch.Tensor:
        """Returns features [agent, batch, feature]."""
        raise NotImplementedError

    def projected(
        self, weight: torch.Tensor, bias: torch.Tensor
    ) -> Callable[[TileFrames], torch.Tensor] | None:
        """Returns `self(frames) @ weight + bias` as one function, where that is faster."""
        return None

    @torch.inference_mode()
    def act(self, ids: np.ndarray, tiles: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """The same on arrays, with agents and batch flattened: [seat, feature].

        Each of `groups` is (agent, first seat, end), and says whose weights those seats use.
        """
        features = self(TileFrames(torch.from_numpy(ids), torch.from_numpy(tiles)))
        return features.flatten(0, 1).contiguous().numpy()


class Plain(Form):
    """Calls the module's `forward` on each agent's pixels. The other forms are held to this."""

    def __init__(
        self, module: nn.Module, view: View, weights: Weights, contiguous: bool = True
    ) -> None:
        self._module, self._view, self._contiguous = module, view, contiguous
        self._weights = split_agents(weights)

    def __call__(self, frames: TileFrames | torch.Tensor) -> torch.Tensor:
        """It also takes pixels, [agent, batch, height, width, channels]."""
        agents, features = len(frames.ids if isinstance(frames, TileFrames) else frames), []
        for agent, weights in enumerate(self._weights or [{}] * agents):
            pixels = frames.pixels(agent) if isinstance(frames, TileFrames) else frames[agent]
            inputs = self._view.as_input(pixels, self._contiguous)
            features.append(torch.func.functional_call(self._module, weights, inputs))
        return torch.stack(features)


class BuiltIn(Encoder):
    """An encoder that knows its forms. `encoders.binding` finds those of a user's."""

    reads = "RGB"  # The observation that it is given by default.
    embeddings: tuple[str, ...] = ()  # The weights that hold a row for each id.

    def bind(self, weights: Weights, mode: Mode) -> Form:
        """Returns the fastest form that `mode` allows."""
        return Plain(self, self.view, weights, contiguous=False)


class GrowingTable:
    """Keeps a row for each agent and tile of a dictionary that only grows."""

    def __init__(self) -> None:
        self._table, self.known = torch.empty(0, 0, 0), 0

    def covering(
        self, tiles: torch.Tensor, rows_of: Callable[[torch.Tensor], torch.Tensor]
    ) -> torch.Tensor:
        """Adds `rows_of(new tiles)`, [agent, tile, width]. The table may end in spare rows."""
        if len(tiles) > self.known:
            with torch.inference_mode():
                rows = rows_of(tiles[self.known :])
                self._table, self.known = with_rows(self._table, self.known, rows), len(tiles)
        return self._table
