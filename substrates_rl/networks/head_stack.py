"""Builds a run's heads, and calls them for a stack of agents."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from encoders.stacked import Weights, split_agents, under
from substrates_rl import plugins
from substrates_rl.errors import InputError, unknown_name
from substrates_rl.networks.functional import call_with
from substrates_rl.networks.heads import HEADS, Head, Sizes, Steps
from substrates_rl.specs import ArraySpec

METHODS = ("loss", "reward", "value")
SEEN = "seen."  # The prefix of the rollout fields that hold observations for heads.
_MOST_NUMBERS = 1024  # Limits one seat's observation, as it is stored for each agent and step.
Fields = Mapping[str, torch.Tensor]  # Each [agent, time, batch, ...].


class HeadChoice(NamedTuple):
    names: Sequence[str]
    options: Mapping[str, Any]  # By each head's short name.
    seats: int
    observations: Mapping[str, tuple[int, ...]]


class HeadStack(nn.ModuleDict):
    def __init__(self, choice: HeadChoice | None, features: int, actions: int) -> None:
        super().__init__()
        self.names: dict[str, str] = {}
        self.specs: dict[str, ArraySpec] = {}  # The rollout fields that the heads need.
        if not choice:
            return
        sizes = Sizes(features, actions, choice.seats, choice.observations)
        for name in choice.names:
            short = plugins.short_name(name)
            if short in self.names:
                raise InputError(f"two heads are called {short}; drop or rename one.")
            self.names[short] = name
            self[short] = plugins.build(
                name, HEADS, Head, {"sizes": sizes}, choice.options.get(short, {})
            )
            if not any(hasattr(self[short], method) for method in METHODS):
                raise InputError(f"{name} must define one or more of {', '.join(METHODS)}.")
        if len(critics := self.defining("value")) > 1:
            raise InputError(f"only one head can be the critic, and {' and '.join(critics)} are.")
        shapes: dict[str, tuple[int, ...]]
        shapes = {"features": (features,), "others_features": (features,), "logits": (actions,)}
        for key in self.observed():
            if key not in sizes.observations:
                raise unknown_name("observation for a head:", key, sizes.observations)
            if math.prod(sizes.observations[key]) > _MOST_NUMBERS:
                raise InputError(
                    f"a head can observe up to {_MOST_NUMBERS} numbers a seat; {key} has more."
                )
            shapes[SEEN + key] = (sizes.seats, *sizes.observations[key])
        self.specs = {
            name: ArraySpec(shape, np.dtype(np.float32)) for name, shape in shapes.items()
        }
        self.specs["actions"] = ArraySpec((sizes.seats,), np.dtype(np.int64))

    def defining(self, method: str) -> list[str]:
        return [short for short, head in self.items() if hasattr(head, method)]

    def observed(self) -> list[str]:
        return sorted({key for head in self.values() for key in plugins.observed_by(head)})

    def call(self, method: str, weights: Weights, fields: Fields) -> dict[str, torch.Tensor]:
        """Calls `method` on each head that defines it. Each result is [agent, time, batch]."""
        results = {}
        for short in self.defining(method):
            rows = split_agents(under(weights, f"heads.{short}")) or [{}] * len(fields["last"])
            results[short] = torch.stack(
                [self._call_one(short, method, row, fields, a) for a, row in enumerate(rows)]
            )
        return results

    def try_out(self, weights: Weights) -> None:
        """Runs each head on zeros, to check it against the contract."""
        specs = {**self.specs, "last": ArraySpec((), np.dtype(bool))}
        fields = {
            n: torch.from_numpy(np.zeros((1, 3, 2, *s.shape), s.dtype)) for n, s in specs.items()
        }
        with torch.no_grad():
            for method in METHODS:
                self.call(method, weights, fields)

    def _call_one(
        self, short: str, method: str, weights: Weights, fields: Fields, agent: int
    ) -> torch.Tensor:
        head, name = self[short], self.names[short]
        parts = ("features", "logits", "actions", "last", "others_features")
        seen = {key: fields[SEEN + key][agent] for key in plugins.observed_by(head)}
        steps = Steps(**{part: fields[part][agent] for part in parts}, observations=seen)
        with plugins.plugin_errors(name, f"run {method}(steps)"):
            result = call_with(head, weights, getattr(type(head), method), steps)
        if not isinstance(result, torch.Tensor) or result.shape != steps.last.shape:
            found = (
                list(result.shape) if isinstance(result, torch.Tensor) else type(result).__name__
            )
            raise InputError(
                f"{name}: {method} must give a tensor [time, batch], here "
                f"{list(steps.last.shape)}, and not {found}."
            )
        return result.float()
