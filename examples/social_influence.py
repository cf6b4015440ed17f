"""Social influence as intrinsic motivation (Jaques et al., 2019), with a model of other agents.

Each agent learns to predict the others' next actions from its own memory and action. It is rewarded
for how far its action moves that prediction from the mean over what it might have done instead.

substrates-rl train clean_up --heads examples/social_influence.py:Influence \\
    --head-options Influence.weight=0.1
"""

import torch
from torch import nn

import substrates_rl as srl


class Influence(srl.Head):
    # Privileged, but the policy never sees it, so the run's scores stay official.
    observe = ("POSITION",)

    def __init__(
        self,
        sizes: srl.Sizes,
        weight: float = 0.1,
        model_cost: float = 0.1,
        reach: int = 5,
        width: int = 64,
    ) -> None:
        super().__init__(sizes)
        self.weight, self.model_cost, self.reach = weight, model_cost, reach
        self.memory = nn.Linear(sizes.features, width)
        self.own_action = nn.Embedding(sizes.actions, width)
        self.their_action = nn.Embedding(sizes.actions, width)
        self.offset = nn.Linear(2, width)
        self.next_action = nn.Linear(width, sizes.actions)

    def loss(self, steps: srl.Steps) -> torch.Tensor:
        """Computes the model's cross-entropy on the next actions of nearby players."""
        predicted = self._predict(steps, steps.actions[..., :1])[..., 0, :]
        following = steps.actions.roll(-1, 0)[..., 1:, None]
        errors = -predicted.gather(-1, following)[..., 0]  # [time, batch, other]
        has_next = ~steps.last
        has_next[-1] = False
        return self.model_cost * (errors * self._nearby(steps)).sum(-1) * has_next

    def reward(self, steps: srl.Steps) -> torch.Tensor:
        """KL(p(their action | my action) ‖ p(their action)), summed over nearby players."""
        actions = torch.arange(steps.logits.shape[-1], device=steps.logits.device)
        conditional = self._predict(steps, actions.expand_as(steps.logits))
        own_policy = steps.logits.log_softmax(-1)[..., None, :, None]
        marginal = (conditional + own_policy).logsumexp(-2)
        taken = steps.actions[..., 0, None, None, None]
        actual = conditional.take_along_dim(taken, -2)[..., 0, :]
        influence = (actual.exp() * (actual - marginal)).sum(-1)
        return self.weight * (influence * self._nearby(steps)).sum(-1)

    def _predict(self, steps: srl.Steps, own_actions: torch.Tensor) -> torch.Tensor:
        """Log-probabilities [time, batch, other, each of own_actions, their next action]."""
        others = self.their_action(steps.actions[..., 1:]) + self.offset(
            _offsets(steps) / self.reach
        )
        context = self.memory(steps.features)[..., None, :] + others
        hidden = context[..., None, :] + self.own_action(own_actions)[..., None, :, :]
        return self.next_action(hidden.relu()).log_softmax(-1)

    def _nearby(self, steps: srl.Steps) -> torch.Tensor:
        return _offsets(steps).abs().amax(-1) <= self.reach


def _offsets(steps: srl.Steps) -> torch.Tensor:
    positions = steps.observations["POSITION"]  # [time, batch, seat, 2], with its own seat first.
    return positions[..., 1:, :] - positions[..., :1, :]
