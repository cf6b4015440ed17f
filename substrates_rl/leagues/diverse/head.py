"""The head with which a learner predicts the other seats' preferences, and values them."""

import dataclasses
from collections.abc import Mapping

import torch
from torch import nn

from encoders.kernels.affine import affine, affine_reference
from encoders.stacked import Weights
from substrates_rl.leagues.diverse.preferences import PREFERENCES
from substrates_rl.networks.dense import Dense
from substrates_rl.networks.network import Conditioning, Outputs

OTHERS_PREFERENCES, PREDICTS = "others_preferences", "predicts"


class PreferenceHead(nn.Module):
    """The weights with which one network plays partners of many preferences, and predicts others'.

    `critic` gives what each of the others' preferences adds to the value, so that a partner's
    change of mood counts at once.
    """

    def __init__(self, width: int, features: int) -> None:
        super().__init__()
        self.preferences = nn.Parameter(torch.randn(PREFERENCES, width))
        self.prediction = Dense(features, PREFERENCES, gain=0.01)
        self.critic = Dense(features, PREFERENCES, gain=0.01)


ON_PREFERENCES = Conditioning(PREFERENCES, "league", "league.preferences", PreferenceHead)


@dataclasses.dataclass(frozen=True)
class PreferenceLoss:
    prediction_cost: float

    def __call__(
        self, weights: Weights, outputs: Outputs, fields: Mapping[str, torch.Tensor]
    ) -> tuple[Outputs, dict[str, torch.Tensor]]:
        others, losses = fields[OTHERS_PREFERENCES], {}
        value = outputs.value + value_of_others(weights, outputs.features, others)
        if self.prediction_cost:
            errors = (_output(weights, "prediction", outputs.features) - others).square().sum(-1)
            # Only beside frozen partners: this loss keeps those in training from finding rewards.
            losses["prediction_loss"] = self.prediction_cost * 0.5 * errors * fields[PREDICTS]
        return outputs._replace(value=value), losses


def value_of_others(weights: Weights, features: torch.Tensor, others: torch.Tensor) -> torch.Tensor:
    """Returns what `others` [agent, ..., preference] add to the value, [agent, ...]."""
    return (_output(weights, "critic", features) * others).sum(-1)


def _output(weights: Weights, layer: str, features: torch.Tensor) -> torch.Tensor:
    linear = affine if features.is_cpu else affine_reference
    parts = (weights[f"league.{layer}.{part}"] for part in ("weight", "bias"))
    return linear(features.flatten(1, -2), *parts).view(*features.shape[:-1], -1)
