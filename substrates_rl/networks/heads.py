"""Heads: modules beside the policy that add a loss, a learned reward, or a critic.

They read the policy's core, and nothing of theirs is ever an input of the policy.
"""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import torch
from torch import nn

from substrates_rl.config.guard import PERMITTED
from substrates_rl.networks.dense import Dense
from substrates_rl.networks.functional import symlog

_POSES = ("POSITION", "ORIENTATION")


@dataclasses.dataclass(frozen=True)
class Sizes:
    features: int  # Of the core's output.
    actions: int
    seats: int
    observations: Mapping[str, tuple[int, ...]]  # One seat's, of every key that there is.


@dataclasses.dataclass(frozen=True)
class Steps:
    """One agent's steps, each [time, batch, ...]. Along a seat axis, its own seat comes first."""

    features: torch.Tensor  # The core's outputs.
    logits: torch.Tensor  # [..., action]
    actions: torch.Tensor  # [..., seat]
    last: torch.Tensor  # The step ended its episode.
    others_features: torch.Tensor  # The mean of the other learning players' core outputs.
    observations: Mapping[str, torch.Tensor]  # Those in `Head.observe`, float32 [..., seat, ...].


class Head(nn.Module):
    """Built as `Head(sizes, **options)`, with weights for each agent. It defines any of:

    - `loss(steps)`, which is added to PPO's;
    - `reward(steps)`, which is added to the training reward;
    - `value(steps)`, which takes the place of the network's own critic.

    Each gives [time, batch].
    """

    observe: Sequence[str] = ()  # Privileged keys are allowed, and are recorded.

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()


class CentralisedCritic(Head):
    """MAPPO's critic: it sees every player's pose and counts, and the others' memories."""

    def __init__(
        self, sizes: Sizes, observe: Sequence[str] | None = None, width: int = 128
    ) -> None:
        super().__init__(sizes)
        usual = [key for key in (*_POSES, *PERMITTED) if key in sizes.observations and key != "RGB"]
        self.observe = usual if observe is None else list(observe)
        state = sizes.seats * sum(
            math.prod(sizes.observations.get(key, ())) for key in self.observe
        )
        self.hidden = Dense(2 * sizes.features + state, width, nn.init.calculate_gain("relu"))
        self.output = Dense(width, 1)

    def value(self, steps: Steps) -> torch.Tensor:
        state = [steps.observations[key].flatten(2) for key in self.observe]
        x = torch.cat([steps.features, steps.others_features, *map(symlog, state)], -1)
        return self.output(self.hidden(x.flatten(0, 1)).relu()).view(x.shape[:2])


HEADS: dict[str, type[Head]] = {"mappo": CentralisedCritic}
