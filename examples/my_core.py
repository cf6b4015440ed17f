"""A core that attends to its last few inputs. Its state is a dict of two tensors.

substrates-rl check coins --core examples/my_core.py:Window --core-options length=4
"""

import torch
from torch import nn

import substrates_rl as srl

State = dict[str, torch.Tensor]


class Window(srl.Core):
    def __init__(self, inputs: int, size: int, length: int = 8) -> None:
        super().__init__(inputs, size)
        self.embed = nn.Linear(inputs, size)
        self.query = nn.Linear(size, size)
        self.ages = nn.Parameter(0.1 * torch.randn(length, size))

    def initial_state(self) -> State:
        return {"recent": torch.zeros(self.ages.shape), "count": torch.tensor(0)}

    def forward(self, x: torch.Tensor, state: State) -> tuple[torch.Tensor, State]:
        now, count = self.embed(x).tanh(), state["count"] + 1
        recent = torch.cat([now[:, None], state["recent"][:, :-1]], 1)  # [batch, age, size]
        filled = torch.arange(len(self.ages), device=x.device) < count[:, None]
        recalled = nn.functional.scaled_dot_product_attention(
            self.query(now)[:, None], recent + self.ages, recent, filled[:, None]
        )
        return now + recalled[:, 0], {"recent": recent, "count": count}
