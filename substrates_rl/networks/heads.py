"""Heads: modules beside the policy that add a loss, a learned reward, or a critic.

They read the core's outputs. Their own inputs and outputs are never fed to the policy.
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
    """The dimensions that a head is built from.

    Attributes:
        features: The width of the core's output.
        actions: The number of discrete actions.
        seats: The number of seats in an episode.
        observations: One seat's shape for every available observation key.
    """

    features: int
    actions: int
    seats: int
    observations: Mapping[str, tuple[int, ...]]


@dataclasses.dataclass(frozen=True)
class Steps:
    """One agent's steps, as a head's input. Along a seat axis, the agent's own seat is first.

    Attributes:
        features: The core's outputs, [time, batch, feature].
        logits: The policy's logits, [time, batch, action].
        actions: Every seat's action, [time, batch, seat].
        last: Whether the step ended its episode, [time, batch].
        others_features: The mean of the other learning players' core outputs,
            [time, batch, feature].
        observations: The keys in `Head.observe`, before the step, float32 [time, batch, seat, ...].
    """

    features: torch.Tensor
    logits: torch.Tensor
    actions: torch.Tensor
    last: torch.Tensor
    others_features: torch.Tensor
    observations: Mapping[str, torch.Tensor]


class Head(nn.Module):
    """Base class for heads, which add a loss, a learned reward or a critic to PPO.

    A head is built as `Head(sizes, **options)`, and each agent has its own weights. It defines one
    or more of these methods, each of which takes `Steps` and returns a tensor [time, batch]:

    - `loss(steps)`, which is added to PPO's loss;
    - `reward(steps)`, which is added to the training reward;
    - `value(steps)`, which replaces the network's own critic.

    Args:
        sizes: The dimensions of the head's inputs.

    Attributes:
        observe: The observation keys to put in `Steps.observations`. Privileged keys are allowed,
            and are recorded with the run.
    """

    observe: Sequence[str] = ()

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()


class CentralisedCritic(Head):
    """MAPPO's centralised critic.

    It reads the agent's core output, the mean of the other agents' core outputs and, by default,
    every player's position, orientation and permitted observations other than RGB.
    """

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
