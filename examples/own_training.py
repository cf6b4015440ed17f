"""A custom training script: recurrent A2C on our adapter, encoder and buffer.

python examples/own_training.py [UPDATES]
"""

import sys
from typing import Any

import dm_env
import numpy as np
import torch
from torch import nn

import substrates_rl as srl

SUBSTRATE, VIEW = "commons_harvest__open", {"sprite_size": 1, "rescale": "area"}
ENVS, STEPS, SEQUENCE, WIDTH = 2, 16, 8, 64


class Agent(nn.Module):
    """One network for all players. It is a Policy too, so it can be scored as it is."""

    def __init__(self, view: srl.View, actions: int) -> None:
        super().__init__()
        self.encoder = srl.Conv3x3(view)
        self.embedding = nn.Sequential(nn.LazyLinear(WIDTH), nn.LayerNorm(WIDTH), nn.ReLU())
        self.core, self.readout = nn.GRUCell(WIDTH, WIDTH), nn.Linear(WIDTH, actions + 1)

    def forward(self, frames: Any, first: Any, state: torch.Tensor) -> Any:
        """Steps a batch, and returns the policy, the value and the next state."""
        x = self.embedding(self.encoder(self.encoder.view.as_input(torch.as_tensor(frames))))
        state = self.core(x, state * ~torch.as_tensor(first)[:, None])
        out = self.readout(state)
        return torch.distributions.Categorical(logits=out[:, 1:]), out[:, 0], state

    def initial_state(self) -> torch.Tensor:
        return torch.zeros(1, WIDTH)

    @torch.no_grad()
    def step(self, timestep: dm_env.TimeStep, prev_state: torch.Tensor) -> tuple[int, Any]:
        policy, _, state = self(timestep.observation["RGB"][None], [False], prev_state)
        return int(policy.sample()), state

    def close(self) -> None:
        pass


def frames_of(timesteps: list[dm_env.TimeStep]) -> np.ndarray:
    """Stacks every player's RGB, [env × player, height, width, 3]."""
    return np.array([seen["RGB"] for timestep in timesteps for seen in timestep.observation])


torch.manual_seed(0)
envs = [srl.make(SUBSTRATE, seed=seed, **VIEW) for seed in range(ENVS)]
adapter, players = envs[0].adapter, len(envs[0].roles)
seats, everyone = ENVS * players, slice(None)
agent = Agent(srl.views_of(adapter)["RGB"], envs[0].action_spec()[0].num_values)
optimiser = torch.optim.Adam(agent.parameters(), 1e-3)
# With one network, the buffer has one agent, and a column for each seat.
fields, state_spec = {"RGB": adapter.specs["RGB"]}, srl.ArraySpec((WIDTH,), np.dtype("float32"))
buffer = srl.RolloutBuffer(1, STEPS, seats, SEQUENCE, fields, [state_spec])
timesteps, state = [env.reset() for env in envs], torch.zeros(seats, WIDTH)

for _ in range(int(sys.argv[1]) if sys.argv[1:] else 1000):
    for time in range(STEPS):
        frames, first = frames_of(timesteps), np.repeat([t.first() for t in timesteps], players)
        buffer.write_state(time, everyone, [state.numpy()])
        with torch.no_grad():
            policy, value, state = agent(frames, first, state)
            actions = policy.sample().numpy()
            pairs = zip(envs, actions.reshape(ENVS, players), strict=True)
            timesteps = [env.step(chosen) for env, chosen in pairs]
            last, bootstrap = np.repeat([t.last() for t in timesteps], players), 0.0
            if last.any() or time == STEPS - 1:  # The discount is 0 after a termination.
                following = agent(frames_of(timesteps), np.zeros(seats, bool), state)[1].numpy()
                bootstrap = following * np.repeat([t.discount for t in timesteps], players)
        reward = np.ravel([t.reward for t in timesteps])
        step = {"RGB": frames, "first": first, "action": actions, "value": value.numpy()}
        buffer.write(
            time, everyone, step | {"reward": reward, "last": last, "bootstrap": bootstrap}
        )
        timesteps = [env.reset() if t.last() else t for env, t in zip(envs, timesteps, strict=True)]

    steps = (buffer[name] for name in ("reward", "value", "bootstrap", "last"))
    buffer["advantage"][:] = srl.generalised_advantage(*steps, gamma=0.99, lam=0.9)
    batch = buffer.sequences_on().minibatch(np.array([0]), np.arange(buffer.sequences)[None])
    hidden, loss = batch.state[0][0], torch.zeros(())
    for time in range(SEQUENCE):
        now = {name: field[0, time] for name, field in batch.fields.items()}
        policy, value, hidden = agent(now["RGB"], now["first"], hidden)
        gain = policy.log_prob(now["action"]) * now["advantage"] + 0.01 * policy.entropy()
        loss += ((value - now["value"] - now["advantage"]).square() / 4 - gain).mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()

result = srl.evaluate(agent, f"{SUBSTRATE}:focal_minority", observation=VIEW, episodes=1)
print("Return among random players:", result.scenarios[0]["focal_per_capita_return"])
